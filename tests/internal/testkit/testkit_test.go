package testkit_test

import (
	"bufio"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type client struct {
	t    *testing.T
	conn net.Conn
	in   *bufio.Reader
}

func dial(t *testing.T, addr string) client {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return client{t, conn, bufio.NewReader(conn)}
}

func (c client) send(raw string) {
	_, err := io.WriteString(c.conn, raw)
	require.NoError(c.t, err)
}

func (c client) line(wait time.Duration) (string, error) {
	require.NoError(c.t, c.conn.SetReadDeadline(time.Now().Add(wait)))
	return c.in.ReadString('\n')
}

func (c client) expect(lines ...string) {
	for _, want := range lines {
		got, err := c.line(time.Minute)
		require.NoError(c.t, err)
		require.Equal(c.t, want, got)
	}
}

func (c client) expectClosed() {
	_, err := c.line(time.Minute)
	require.Error(c.t, err)
	require.NotErrorIs(c.t, err, os.ErrDeadlineExceeded)
}

func TestProxyRecordsFrames(t *testing.T) {
	t.Parallel()
	peer := testkit.NewPeer(t, func(l *testkit.Link) {
		l.Handshake()
		if f, ok := l.Await("HPUB"); ok {
			l.Deliver(f.Reply, "1", "", f.Header, f.Data)
		}
		l.Idle()
	})
	proxy := testkit.NewProxy(t, peer.URL())
	c := dial(t, proxy.Addr())
	const hpub = "HPUB a b 5 11\r\nH\r\n\r\nPING\r\n\r\n"
	for _, b := range "CONNECT {}\r\nPING\r\nSUB $JS.ACK.> 1\r\nPUB $JS.ACK.s 4\r\n-NAK\r\n" + hpub {
		c.send(string(b))
	}
	c.expect(testkit.Info, "PONG\r\n", "HMSG b 1 5 11\r\n")

	frames := proxy.Frames()
	require.Len(t, frames, 5)
	assert.Equal(t, testkit.Frame{
		Link: 1, Op: "HPUB", Args: []string{"a", "b", "5", "11"},
		Subject: "a", Reply: "b", Header: "H\r\n\r\n", Data: "PING\r\n", Raw: hpub,
	}, frames[4])
	assert.Equal(t, []string{"-NAK"}, proxy.AckBodies())
}

func TestProxyBreaksLinks(t *testing.T) {
	t.Parallel()
	proxy := testkit.NewProxy(t, testkit.NewPeer(t, func(l *testkit.Link) {
		l.Send(testkit.Info)
		l.Idle()
	}).Addr())
	c := dial(t, proxy.Addr())
	c.expect(testkit.Info)

	proxy.Stall()
	c.send("PING\r\n")
	_, err := c.line(50 * time.Millisecond)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	proxy.Resume()
	c.expect("PONG\r\n")

	proxy.Stall()
	c.send("PUB lost 0\r\n\r\n")
	proxy.Refuse()
	proxy.Cut()
	c.expectClosed()
	dial(t, proxy.Addr()).expectClosed()

	proxy.Resume()
	dial(t, proxy.Addr()).expect(testkit.Info)
	assert.Equal(t, 3, proxy.Attempts())
	assert.Len(t, proxy.Frames(), 1)
}

func TestRelaySlowsAndTearsLinks(t *testing.T) {
	t.Parallel()
	heard := make(chan bool, 2)
	relay := testkit.NewRelay(t, testkit.NewPeer(t, func(l *testkit.Link) {
		l.Send(testkit.Info)
		_, ok := l.Await("PUB")
		heard <- ok
		l.Send("PING\r\nPING\r\nPING\r\n")
		l.Idle()
	}).Addr())

	const lag = 50 * time.Millisecond
	relay.Slow(lag)
	began := time.Now()
	c := dial(t, relay.Addr())
	c.expect(testkit.Info)
	assert.GreaterOrEqual(t, time.Since(began), lag)
	relay.Resume()

	relay.Tear(testkit.ToClient)
	c.send("PUB a 0\r\n\r\n")
	c.expect("PING\r\n")
	piece, err := c.line(time.Minute)
	require.ErrorIs(t, err, io.EOF)
	assert.Equal(t, "PIN", piece)
	assert.True(t, <-heard)

	relay.Tear(testkit.ToServer)
	c = dial(t, relay.Addr())
	c.expect(testkit.Info)
	c.send("PUB a 0\r\n\r\n")
	assert.False(t, <-heard)
	assert.Equal(t, 2, relay.Torn())
	assert.Empty(t, relay.Frames())
}
