package jetstream_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// A real cluster does this in about one step-down of a hundred, under load: the leader ends
// a pull, and steps down before the deliveries have a quorum.
func TestALoopPullsAgainWhenItsDeliveriesWentWithTheLeader(t *testing.T) {
	t.Parallel()
	peer := testkit.NewPeer(t, func(l *testkit.Link) {
		l.Handshake()
		sids, elected, pulls := map[string]string{}, time.Now().Add(-time.Hour), 0
		sidOf := func(reply string) string { return sids[reply[:strings.LastIndex(reply, ".")]+".*"] }
		for f, ok := l.Next(); ok; f, ok = l.Next() {
			switch {
			case f.Op == "PING":
				l.Send("PONG\r\n")
			case f.Op == "SUB":
				sids[f.Subject] = f.Args[len(f.Args)-1]
			case strings.Contains(f.Subject, ".CONSUMER.INFO."):
				l.Deliver(f.Reply, sidOf(f.Reply), "", "", fmt.Sprintf(
					`{"stream_name":"S","name":"C","config":{"ack_policy":"explicit"},"ts":%q,"cluster":{"leader_since":%q,"replicas":[{},{}]}}`,
					time.Now().Format(time.RFC3339Nano), elected.Format(time.RFC3339Nano)))
			case strings.Contains(f.Subject, ".MSG.NEXT.") && pulls == 0:
				l.Deliver(f.Reply, sidOf(f.Reply), "", "NATS/1.0 409 Batch Completed\r\nNats-Pending-Messages: 0\r\nNats-Pending-Bytes: 1\r\n\r\n", "")
				elected, pulls = time.Now().Add(300*time.Millisecond), 1
			case strings.Contains(f.Subject, ".MSG.NEXT."):
				l.Deliver("s.a", sidOf(f.Reply), "$JS.ACK.S.C.1.1.1.1.0", "", "from the new leader")
			}
		}
	})
	var troubles atomic.Int32
	f := testkit.Connect(t, peer.URL(), &reprise.Config{OnEvent: func(e reprise.Event) {
		if e.Kind == reprise.EventError {
			troubles.Add(1)
		}
	}}, nil)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	var got string
	require.NoError(t, f.OpenConsumer().Consume(ctx, func(m *jetstream.Msg) { got = string(m.Data()); cancel() }, nil))
	assert.Equal(t, "from the new leader", got)
	assert.Zero(t, troubles.Load(), "the loop has waited for its heartbeats to be missed")
}
