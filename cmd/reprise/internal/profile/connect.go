package profile

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/version"
	"github.com/reprise-go/reprise/jetstream"
)

// Connect opens a connection, which the caller closes. The timeout bounds the dial
// and each later request.
func (p Profile) Connect(ctx context.Context, timeout time.Duration) (*jetstream.Client, error) {
	cfg := &reprise.Config{
		Name: "reprise " + version.Module(),
		Auth: reprise.Auth{
			User: p.User, Password: p.Password, Token: p.Token,
			CredsFile: cmp.Or(p.Creds, p.NKey), JWT: p.JWT, Seed: p.Seed,
		},
		InboxPrefix:    p.InboxPrefix,
		ConnectTimeout: timeout,
		// A command reports what its own calls return.
		Logger: slog.New(slog.DiscardHandler),
	}
	if tls := (reprise.TLS{CAFile: p.CA, CertFile: p.Cert, KeyFile: p.Key, HandshakeFirst: p.TLSFirst}); tls != (reprise.TLS{}) {
		cfg.TLS = &tls
	}
	nc, err := reprise.Connect(ctx, p.URL, cfg)
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(nc, &jetstream.Config{Domain: p.Domain, APIPrefix: p.APIPrefix, Timeout: timeout})
	if err != nil {
		return nil, errors.Join(err, nc.Close())
	}
	return js, nil
}
