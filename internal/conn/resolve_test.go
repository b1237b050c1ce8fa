package conn

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func threeAddresses(context.Context, string) ([]string, error) {
	return []string{"127.0.0.1", "127.0.0.2", "::1"}, nil
}

func TestHostDialerSpreadsOverAddresses(t *testing.T) {
	t.Parallel()
	reached := map[string]bool{}
	d := HostDialer{lookup: threeAddresses, dial: func(_ context.Context, _, address string) (net.Conn, error) {
		reached[address] = true
		return new(net.TCPConn), nil
	}}
	for range 200 {
		_, err := d.DialContext(t.Context(), "tcp", "nats.test:4222")
		require.NoError(t, err)
	}
	assert.Equal(t, map[string]bool{"127.0.0.1:4222": true, "127.0.0.2:4222": true, "[::1]:4222": true}, reached)
}

func TestHostDialerSharesItsTime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var tried []time.Duration
		d := HostDialer{lookup: threeAddresses, dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
			tried = append(tried, time.Since(began))
			<-ctx.Done()
			return nil, ctx.Err()
		}}
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		_, err := d.DialContext(ctx, "tcp", "nats.test:4222")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, []time.Duration{0, time.Second, 2 * time.Second}, tried)
	})
}
