package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/profile"
	"github.com/reprise-go/reprise/internal/version"
	"github.com/reprise-go/reprise/jetstream"
)

const defaultTimeout = 5 * time.Second

type connectionFlags struct {
	profile.Profile
	noContext bool
	timeout   durationFlag
}

// addConnectionFlags adds the same connection flags as the nats command has. Environment variables
// are not used as the flags' defaults, because the help would then print their secrets.
func (a *app) addConnectionFlags(root *cobra.Command) {
	c, flags := &a.connection, root.PersistentFlags()
	flags.StringVarP(&c.URL, "server", "s", "", "server `URLS`, separated by commas ($NATS_URL)")
	flags.StringVar(&c.Context, "context", "", "`NAME` of a saved context ($NATS_CONTEXT)")
	flags.BoolVar(&c.noContext, "no-context", false, "use no saved context")
	flags.StringVar(&c.User, "user", "", "user `NAME`, or a token if there is no password ($NATS_USER)")
	flags.StringVar(&c.Password, "password", "", "the user's `PASSWORD` ($NATS_PASSWORD)")
	flags.StringVar(&c.Token, "token", "", "`TOKEN` to log in with ($NATS_TOKEN)")
	flags.StringVar(&c.Creds, "creds", "", "credentials `FILE` ($NATS_CREDS)")
	flags.StringVar(&c.NKey, "nkey", "", "`FILE` with an NKey seed ($NATS_NKEY)")
	flags.StringVar(&c.Cert, "tlscert", "", "client certificate `FILE` ($NATS_CERT)")
	flags.StringVar(&c.Key, "tlskey", "", "`FILE` with that certificate's key ($NATS_KEY)")
	flags.StringVar(&c.CA, "tlsca", "", "`FILE` of the authorities to trust ($NATS_CA)")
	flags.BoolVar(&c.TLSFirst, "tlsfirst", false, "start TLS before the server's greeting")
	flags.StringVar(&c.Domain, "js-domain", "", "JetStream `DOMAIN`")
	flags.StringVar(&c.APIPrefix, "js-api-prefix", "", "`PREFIX` of an imported JetStream API")
	flags.StringVar(&c.InboxPrefix, "inbox-prefix", "", "`PREFIX` of the subjects for replies")
	flags.Var(&c.timeout, "timeout", "wait for each answer ($NATS_TIMEOUT, or 5s)")
	root.MarkFlagsMutuallyExclusive("context", "no-context")
	root.MarkFlagsMutuallyExclusive("js-domain", "js-api-prefix")
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		// Refuse an empty value, so that an unset shell variable does not silently select another
		// server.
		for name, value := range map[string]string{"server": c.URL, "context": c.Context} {
			if flags.Changed(name) && value == "" {
				return usagef("--%s is empty", name)
			}
		}
		return nil
	}
	completeFlag(root, "context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return printable(profile.Saved(a.Getenv)), cobra.ShellCompDirectiveNoFileComp
	})
}

func (a *app) timeout() (time.Duration, error) {
	timeout := a.connection.timeout
	if text := a.Getenv("NATS_TIMEOUT"); timeout == 0 && text != "" {
		if err := timeout.Set(text); err != nil {
			return 0, usagef("NATS_TIMEOUT is %q: %w", text, err)
		}
	}
	if timeout == 0 {
		return defaultTimeout, nil
	}
	return time.Duration(timeout), nil
}

// connected calls do with a connection to the server that the user has chosen.
func (a *app) connected(ctx context.Context, do func(*jetstream.Client) error) error {
	p, err := profile.Resolve(ctx, a.connection.Profile, a.connection.noContext, a.Getenv)
	if err != nil {
		return err
	}
	return a.connectedTo(ctx, p, do)
}

func (a *app) connectedTo(ctx context.Context, p profile.Profile, do func(*jetstream.Client) error) error {
	timeout, err := a.timeout()
	if err != nil {
		return err
	}
	js, err := connect(ctx, p, timeout)
	switch {
	case err != nil && p.Context != "":
		return fmt.Errorf("cannot connect with context %q: %w", p.Context, err)
	case err != nil:
		return fmt.Errorf("cannot connect: %w", err)
	}
	// The server has confirmed all that a command changes, so closing can lose nothing.
	defer js.Conn().Close()
	return do(js)
}

// connect opens a connection, which the caller closes. The timeout bounds the dial and each later request.
func connect(ctx context.Context, p profile.Profile, timeout time.Duration) (*jetstream.Client, error) {
	cfg, jsCfg := p.Config(), p.JetStream()
	cfg.Name, cfg.ConnectTimeout, jsCfg.Timeout = "reprise "+version.Module(), timeout, timeout
	cfg.Logger = slog.New(slog.DiscardHandler) // A command reports what its own calls return.
	nc, err := reprise.Connect(ctx, p.URL, cfg)
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(nc, jsCfg)
	if err != nil {
		return nil, errors.Join(err, nc.Close())
	}
	return js, nil
}
