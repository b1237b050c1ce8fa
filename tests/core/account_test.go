package core_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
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
