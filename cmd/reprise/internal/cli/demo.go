package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/cmd/reprise/internal/demo"
	"github.com/reprise-go/reprise/console"
	"github.com/reprise-go/reprise/internal/profile"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
)

func (a *app) demoCommand() *cobra.Command {
	var (
		withConsole bool
		where       siteFlags
	)
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch failed orders come back on time",
		Long: `Publish some orders, retry those that fail, and replay a dead letter.

The demo starts a server of its own. Only --server or --context, given on the
command line, send it to another. There it removes what it has made, and
nothing else.

With --console it serves the web console instead, over a shop whose orders,
webhooks and mail fail in many ways, until interrupted. That always runs on
the demo's own server, and allows changes.`,
		Args:              arguments(0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.RunE = a.run(func(ctx context.Context, _ []string) error {
		// Only flags count here. A server that is set in the environment may well be production.
		elsewhere := a.connection.URL != "" || a.connection.Context != ""
		play := func(js *jetstream.Client) error { return demo.Run(ctx, js, a.Out) }
		switch {
		case withConsole && elsewhere:
			return usagef("--console runs on the demo's own server. For another, use 'reprise console'")
		case withConsole:
			return a.demoConsole(ctx, where)
		case cmd.Flags().Changed("listen"), cmd.Flags().Changed(passwordFlag):
			return usagef("--listen and --%s need --console", passwordFlag)
		case elsewhere:
			return a.connected(ctx, play)
		}
		return a.onOwnServer(ctx, play)
	})
	cmd.Flags().BoolVar(&withConsole, "console", false, "serve the web console over live traffic")
	where.addTo(cmd)
	return cmd
}

func (a *app) onOwnServer(ctx context.Context, do func(*jetstream.Client) error) error {
	server, err := natstest.NewServer(ctx, nil)
	if err != nil {
		return fmt.Errorf("cannot start the demo's server: %w", err)
	}
	err = a.connectedTo(ctx, profile.Profile{URL: server.URL()}, do)
	return errors.Join(err, server.Close())
}

func (a *app) demoConsole(ctx context.Context, where siteFlags) error {
	site, err := a.site(where)
	if err != nil {
		return err
	}
	return a.onOwnServer(ctx, func(js *jetstream.Client) error {
		return demo.WithTraffic(ctx, js, func(ctx context.Context) error {
			return a.serveConsole(ctx, js, site, console.Config{AllowChanges: true})
		})
	})
}
