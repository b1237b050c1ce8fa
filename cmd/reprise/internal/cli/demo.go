package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/cmd/reprise/internal/demo"
	"github.com/reprise-go/reprise/cmd/reprise/internal/profile"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch failed orders come back on time",
		Long: `Publish some orders, retry those that fail, and replay a dead letter.

The demo starts a server of its own. Only --server or --context, given on the
command line, send it to another. There it removes what it has made, and
nothing else.`,
		Args:              arguments(0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.run(a.demo),
	}
}

func (a *app) demo(ctx context.Context, _ []string) error {
	play := func(js *jetstream.Client) error { return demo.Run(ctx, js, a.Out) }
	// What is merely in the environment may well be production.
	if a.connection.URL != "" || a.connection.Context != "" {
		return a.connected(ctx, play)
	}
	server, err := natstest.NewServer(ctx, nil)
	if err != nil {
		return fmt.Errorf("cannot start the demo's server: %w", err)
	}
	err = a.connectedTo(ctx, profile.Profile{URL: server.URL()}, play)
	return errors.Join(err, server.Close())
}
