// These tests use nats.go as the client, so that a fault in ours cannot hide one in the servers.
package natstest_test

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const patience = testkit.Patience

func TestMain(m *testing.M) { testkit.Main(m) }

func connect(t *testing.T, url string, opts ...nats.Option) (*nats.Conn, jetstream.JetStream) {
	t.Helper()
	nc, err := nats.Connect(url, append(opts, nats.NoReconnect(), nats.Timeout(patience))...)
	require.NoError(t, err)
	t.Cleanup(nc.Close)
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(patience))
	require.NoError(t, err)
	return nc, js
}

func awaitStats(t *testing.T, s *natstest.Server, what string, met func(natstest.Stats) bool) {
	t.Helper()
	testkit.Await(t, what, func() error {
		stats, err := s.Stats(t.Context())
		if err == nil && !met(stats) {
			err = fmt.Errorf("the server has %+v", stats)
		}
		return err
	})
}
