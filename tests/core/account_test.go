package core_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// A server tells of an account's limit only after its first PONG, and drops a client that exceeds it.
func TestAnAccountsPayloadLimitHoldsFromTheFirstPublish(t *testing.T) {
	t.Parallel()
	server := serve(t, `accounts { A { users: [{user: a, password: p}], limits: {max_payload: 1024} } }`)
	for range 20 {
		nc, err := reprise.Connect(patient(t), server.URL(), &reprise.Config{Auth: reprise.Auth{User: "a", Password: "p"}, ConnectTimeout: patience})
		require.NoError(t, err)
		err = nc.Publish(t.Context(), "a", make([]byte, 1025))
		_ = nc.Close()
		require.ErrorIs(t, err, reprise.ErrMaxPayload)
	}
}

func TestALimitThatComesWithTheFirstPongHoldsAtOnce(t *testing.T) {
	t.Parallel()
	peer := newPeer(t, func(l *testkit.Link) {
		l.Send(testkit.Info)
		l.Await("PING")
		l.Send("PONG\r\n" + strings.Replace(testkit.Info, "1048576", "1024", 1))
		l.Idle()
	})
	for range 20 {
		require.ErrorIs(t, connect(t, peer.URL()).Publish(t.Context(), "a", make([]byte, 1025)), reprise.ErrMaxPayload)
	}
}
