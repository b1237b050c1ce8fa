package profile

import (
	"cmp"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
)

// Config returns the settings of the connection.
func (p Profile) Config() *reprise.Config {
	cfg := &reprise.Config{
		Auth: reprise.Auth{
			User: p.User, Password: p.Password, Token: p.Token,
			CredsFile: cmp.Or(p.Creds, p.NKey), Creds: p.CredsText, JWT: p.JWT, Seed: p.Seed,
		},
		InboxPrefix: p.InboxPrefix,
	}
	if tls := (reprise.TLS{CAFile: p.CA, CertFile: p.Cert, KeyFile: p.Key, HandshakeFirst: p.TLSFirst}); tls != (reprise.TLS{}) {
		cfg.TLS = &tls
	}
	return cfg
}

// JetStream returns the settings of the JetStream client.
func (p Profile) JetStream() *jetstream.Config {
	return &jetstream.Config{Domain: p.Domain, APIPrefix: p.APIPrefix}
}
