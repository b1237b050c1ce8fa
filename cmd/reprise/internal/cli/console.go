package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/cmd/reprise/internal/host"
	"github.com/reprise-go/reprise/console"
	"github.com/reprise-go/reprise/internal/secretfile"
	"github.com/reprise-go/reprise/internal/survey"
	"github.com/reprise-go/reprise/jetstream"
)

const passwordVariable, passwordFlag = "REPRISE_CONSOLE_PASSWORD", "console-password-file" //nolint:gosec // They name where a password is.

// siteFlags say where the console is served, and to whom.
type siteFlags struct{ listen, passwordFile string }

func (f *siteFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.listen, "listen", "127.0.0.1:8383", "`HOST:PORT` to serve the console on")
	cmd.Flags().StringVar(&f.passwordFile, passwordFlag, "", "`FILE` with the console's password ($"+passwordVariable+")")
}

func (a *app) consoleCommand() *cobra.Command {
	var (
		where siteFlags
		cfg   console.Config
	)
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Serve the web console",
		Long: `Serve the web console until interrupted. It is read-only without --allow-changes.

On an address that other machines can reach, it needs a password of its own,
which browsers ask for. It speaks plain HTTP, so put a proxy with TLS before it.
Each change is logged on standard error.`,
		Example: `  reprise console
  reprise console --allow-changes --stream ORDERS --hide-bodies
  reprise console --listen :8383 --console-password-file password.txt`,
		Args:              arguments(0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.run(func(ctx context.Context, _ []string) error {
			site, err := a.site(where)
			if err != nil {
				return err
			}
			return a.connected(ctx, func(js *jetstream.Client) error {
				if err := checkAccess(ctx, js, cfg.Streams); err != nil {
					return err
				}
				return a.serveConsole(ctx, js, site, cfg)
			})
		}),
	}
	where.addTo(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&cfg.AllowChanges, "allow-changes", false, "allow replays, deletes, cancels and pauses")
	flags.Var((*namesFlag)(&cfg.Streams), "stream", "show only this stream; may be repeated")
	flags.BoolVar(&cfg.HideBodies, "hide-bodies", false, "do not show or send the bodies of messages")
	flags.BoolVar(&cfg.HideHeaders, "hide-headers", false, "do not show the headers of messages")
	completeFlag(cmd, "stream", a.completeFlagAfter(0))
	return cmd
}

func (a *app) site(f siteFlags) (host.Site, error) {
	password, err := a.consolePassword(f.passwordFile)
	if err != nil {
		return host.Site{}, err
	}
	site, err := host.NewSite(f.listen, password)
	switch {
	case errors.Is(err, host.ErrNeedsPassword):
		return site, usagef("--listen %q: %w: give it with --%s or %s", f.listen, err, passwordFlag, passwordVariable)
	case err != nil:
		return site, usagef("--listen %q: %w", f.listen, err)
	}
	return site, nil
}

// consolePassword returns the password, or "" if there is none. It trims white space, which an
// editor or a shell may have added.
func (a *app) consolePassword(file string) (string, error) {
	source, text := passwordVariable, a.Getenv(passwordVariable)
	if file != "" {
		source = "--" + passwordFlag
		content, err := secretfile.Read(source, file)
		if err != nil {
			return "", advisedError{err, "It takes the path of a file that holds the password."}
		}
		text = string(content)
	}
	password := strings.TrimSpace(text)
	switch {
	case password == "" && (file != "" || text != ""):
		return "", usagef("%s gives an empty password", source)
	case strings.ContainsAny(password, "\r\n"):
		return "", usagef("%s gives more than one line, and must give the password alone", source)
	}
	return password, nil
}

// checkAccess makes the command fail at once for a mistyped stream, or an account without
// JetStream. It ignores transient errors, such as an election, which the pages will show.
func checkAccess(ctx context.Context, js *jetstream.Client, streams []string) (err error) {
	if len(streams) == 0 {
		_, err = survey.Names(js.StreamNames(ctx, nil))
	}
	for _, stream := range streams {
		if _, err = survey.Queue(ctx, js, stream); err != nil {
			break
		}
	}
	if jetstream.IsTransient(err) && !errors.Is(err, jetstream.ErrNotEnabled) {
		return nil
	}
	return err
}

// serveConsole serves until ctx ends, which is the usual way to stop it and no failure.
func (a *app) serveConsole(ctx context.Context, js *jetstream.Client, site host.Site, cfg console.Config) error {
	cfg.User, cfg.Logger = site.User, slog.New(slog.NewTextHandler(a.Err, nil))
	handler, err := console.New(js, &cfg)
	if err != nil {
		return err
	}
	if closer, ok := handler.(io.Closer); ok {
		defer closer.Close()
	}
	serving, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-js.Conn().Done():
			stop()
		case <-serving.Done():
		}
	}()
	err = site.Serve(serving, handler, cfg.Logger, func(url string) error { return a.announce(url, site, cfg.AllowChanges) })
	switch {
	case err != nil:
		return advisedError{fmt.Errorf("cannot serve the console: %w", err), "Choose another address with --listen."}
	case ctx.Err() == nil:
		return fmt.Errorf("the connection to NATS has closed: %w", js.Conn().Err())
	}
	return nil
}

func (a *app) announce(url string, site host.Site, changes bool) error {
	if err := a.say("The console is at " + url); err != nil {
		return err
	}
	if site.Exposed() {
		a.note("Other machines can reach it, over plain HTTP. Put a proxy with TLS before it.")
	}
	if !changes {
		a.note("It is read-only: --allow-changes switches changes on.")
	}
	a.note("Press Ctrl-C to stop.")
	return nil
}
