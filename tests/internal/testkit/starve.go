package testkit

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
)

// StarveTimer plays a client that does not pace its NAKs. It sends a delayed NAK to the ack
// subject of a delivery every millisecond, until stop is called.
func StarveTimer(tb testing.TB, url, ackSubject string) (stop func()) {
	tb.Helper()
	nc, err := nats.Connect(url, nats.Timeout(time.Minute))
	require.NoError(tb, err)
	ctx, cancel := context.WithCancel(tb.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer nc.Close()
		for ctx.Err() == nil && nc.Publish(ackSubject, []byte(`-NAK {"delay": 3600000000000}`)) == nil {
			time.Sleep(time.Millisecond)
		}
	}()
	return func() { cancel(); <-done }
}
