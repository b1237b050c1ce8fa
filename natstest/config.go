package natstest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const binaryVariable = "NATSTEST_SERVER_BINARY"

// Config describes a server, or each server of a cluster. The zero value, or nil,
// is an embedded server with JetStream and without authentication.
type Config struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Text is server configuration, as in a nats-server.conf file: accounts, authorization, tls,
	// jetstream, leafnodes and so on. It must not set the server's name, client or monitoring
	// address, store_dir, log file or cluster block. Use [ReservePort] to get ports for further
	// listeners.
	Text string

	// NoJetStream leaves JetStream off.
	NoJetStream bool

	// WebSocket adds a listener for [Server.WebSocketURL], without TLS and with
	// compression on offer. Text must then have no websocket block.
	WebSocket bool

	// Binary is the path of a nats-server program to run as a child process. The default is
	// $NATSTEST_SERVER_BINARY. If that is empty too, the server is embedded in this process.
	Binary string

	// User and Password are needed only to make leaders step down in a cluster
	// of child processes that requires a login. They name a user of the stream's
	// account, who can connect without TLS.
	User, Password string
}

func (c *Config) withDefaults() Config {
	var cfg Config
	if c != nil {
		cfg = *c
	}
	cfg.Binary = cmp.Or(cfg.Binary, os.Getenv(binaryVariable))
	return cfg
}

// writeConfig writes the server's config file. The user's text goes last, because the last value of
// a key wins.
func (s *Server) writeConfig(text string) error {
	var b strings.Builder
	fmt.Fprintf(&b, "server_name: %s; listen: %q; http: %q; ", s.name, s.client.addr(), s.monitor.addr())
	fmt.Fprintf(&b, "store_dir: %s; jetstream: %t; ", quote(s.storeDir()), !s.cfg.NoJetStream)
	b.WriteString(`lame_duck_grace_period: "500ms"; `)
	if s.websocket != nil {
		fmt.Fprintf(&b, "websocket { listen: %q, no_tls: true, compression: true }; ", s.websocket.addr())
	}
	if len(s.routes) > 0 {
		fmt.Fprintf(&b, "cluster { name: natstest, listen: %q, routes: [%s] }; ", s.route.addr(), strings.Join(s.routes, ", "))
	}
	// Our settings share the first line with the user's text, so that errors give the text's own
	// line numbers.
	b.WriteString(text + "\n")
	if err := os.WriteFile(s.configFile(), []byte(b.String()), 0o600); err != nil {
		return fmt.Errorf("natstest: %w", err)
	}
	return nil
}

func (s *Server) storeDir() string   { return filepath.Join(s.dir, "store") }
func (s *Server) configFile() string { return filepath.Join(s.dir, "server.conf") }

// quote writes a string in the server's syntax, which lacks some of Go's escapes.
func quote(s string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(s) + `"`
}
