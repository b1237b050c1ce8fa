package conn

import (
	"bufio"
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/wire"
)

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// dialName makes one round of dials to a name with three addresses.
func dialName(t *testing.T, dial dialFunc) error {
	t.Helper()
	cfg := Config{
		Dial: dial, ConnectTimeout: 6 * time.Second,
		LookupHost:  func(context.Context, string) ([]string, error) { return []string{"127.0.0.1", "127.0.0.2", "::1"}, nil },
		Credentials: func(context.Context, string, Login, Login) (wire.Credentials, error) { return wire.Credentials{}, nil },
	}
	l, err := (&Conn{cfg: cfg, pool: poolOf(t, "nats.test", cfg)}).dialRound(t.Context(), false)
	if err == nil {
		l.close()
	}
	return err
}

// pipeTo returns a link to a script, which is closed when the script returns.
func pipeTo(script func(net.Conn)) net.Conn {
	ours, theirs := net.Pipe()
	go func() {
		defer theirs.Close()
		script(theirs)
	}()
	return ours
}

func welcome(c net.Conn) {
	_, _ = io.WriteString(c, "INFO {}\r\n")
	for lines := bufio.NewScanner(c); lines.Scan(); {
		if lines.Text() == "PING" {
			_, _ = io.WriteString(c, wire.Pong)
		}
	}
}

func TestClientsSpreadOverTheAddressesOfAName(t *testing.T) {
	t.Parallel()
	reached := map[string]bool{}
	for range 200 {
		require.NoError(t, dialName(t, func(_ context.Context, _, address string) (net.Conn, error) {
			reached[address] = true
			return pipeTo(welcome), nil
		}))
	}
	assert.Equal(t, map[string]bool{"127.0.0.1:4222": true, "127.0.0.2:4222": true, "[::1]:4222": true}, reached)
}

func TestAnAddressThatAcceptsAndFailsDoesNotHideTheOthers(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]func(net.Conn){
		"hangs up":   func(net.Conn) {},
		"is silent":  func(c net.Conn) { _, _ = io.Copy(io.Discard, c) },
		"is full":    func(c net.Conn) { _, _ = io.WriteString(c, "-ERR 'maximum connections exceeded'\r\n") },
		"is no NATS": func(c net.Conn) { _, _ = io.WriteString(c, "SSH-2.0\r\n") },
	} {
		synctest.Test(t, func(t *testing.T) {
			for range 20 {
				assert.NoError(t, dialName(t, func(_ context.Context, _, address string) (net.Conn, error) {
					if strings.HasPrefix(address, "127.") {
						return pipeTo(script), nil
					}
					return pipeTo(welcome), nil
				}), name)
			}
		})
	}
}

func TestAnAddressThatNeverAnswersGetsAShareOfTheTimeout(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var tried []time.Duration
		err := dialName(t, func(ctx context.Context, _, _ string) (net.Conn, error) {
			tried = append(tried, time.Since(began))
			<-ctx.Done()
			return nil, ctx.Err()
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, []time.Duration{0, 2 * time.Second, 5 * time.Second}, tried)
	})
}
