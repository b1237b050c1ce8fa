package natstest

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPortIsNotGivenTwice(t *testing.T) {
	t.Parallel()
	p, err := reservePort()
	require.NoError(t, err)
	_, err = lockPort(p.number)
	require.Error(t, err, "reserved, though nothing listens")

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", p.addr())
	require.NoError(t, err)
	defer listener.Close()
	p.release()
	_, err = lockPort(p.number)
	require.Error(t, err, "not reserved, but something listens")
}
