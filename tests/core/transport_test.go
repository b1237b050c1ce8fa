package core_test

import (
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// transport carries the links of the current run.
var transport testkit.Transport

// TestMain runs every test over TCP, and again over WebSocket.
func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	testkit.Main(overEachTransport{m})
}

type overEachTransport struct{ m *testing.M }

func (o overEachTransport) Run() int {
	for _, transport = range []testkit.Transport{testkit.TCP, testkit.WebSocket} {
		if code := o.m.Run(); code != 0 {
			fmt.Fprintln(os.Stderr, "The failures above are with URLs of", transport.Scheme())
			return code
		}
	}
	return 0
}

// onlyOver skips a test that is about one transport.
func onlyOver(t *testing.T, wanted testkit.Transport) {
	t.Helper()
	if transport != wanted {
		t.Skip("this test is for", wanted.Scheme())
	}
}

// server is a server as the current transport reaches it.
type server struct{ *natstest.Server }

func (s server) URL() string {
	if transport == testkit.WebSocket {
		return s.WebSocketURL()
	}
	return s.Server.URL()
}

func (s server) Addr() string { return strings.TrimPrefix(s.URL(), transport.Scheme()) }

// urlAs returns the server's URL with credentials.
func (s server) urlAs(login string) string { return transport.Scheme() + login + "@" + s.Addr() }

func configFor(text string) *natstest.Config {
	return &natstest.Config{Text: text, NoJetStream: true, WebSocket: transport == testkit.WebSocket}
}

// serve starts a server without JetStream, with the given configuration.
func serve(t *testing.T, text string) server {
	t.Helper()
	return server{natstest.Start(t, configFor(text))}
}

// serveCluster starts three such servers, for a test that stops one.
func serveCluster(t *testing.T, text string) (servers []server) {
	t.Helper()
	for _, s := range testkit.StartClusterToBreak(t, configFor(text)).Servers() {
		servers = append(servers, server{s})
	}
	return servers
}

func newPeer(t *testing.T, script func(*testkit.Link)) *testkit.Peer {
	t.Helper()
	return testkit.NewPeerOver(t, transport, script)
}
