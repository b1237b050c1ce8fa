package core_test

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// allocated returns the bytes that the whole process allocates while fn runs, so
// a test that calls it must run alone.
func allocated(fn func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// flood sends filler until the client leaves.
func flood(l *testkit.Link, filler string) {
	chunk := bytes.Repeat([]byte(filler), 32<<10/len(filler))
	for {
		if _, err := l.Conn.Write(chunk); err != nil {
			return
		}
	}
}

func TestBadInputEndsTheLinkWithBoundedMemory(t *testing.T) {
	for name, row := range map[string]struct {
		start string // An endless run of letters follows.
		want  error
	}{
		"endless line":         {"MSG ", reprise.ErrFrameTooLarge},
		"endless error":        {"-ERR '", reprise.ErrFrameTooLarge},
		"endless INFO":         {`INFO {"server_name":"`, reprise.ErrFrameTooLarge},
		"payload above limit":  {fmt.Sprintf("MSG a 1 %d\r\n", 96<<20+1), reprise.ErrFrameTooLarge},
		"header above limit":   {fmt.Sprintf("HMSG a 1 %d %[1]d\r\n", 96<<20+1), reprise.ErrFrameTooLarge},
		"huge length":          {"MSG a 1 9223372036854775807\r\n", reprise.ErrFrameTooLarge},
		"length beyond uint64": {"MSG a 1 99999999999999999999999\r\n", reprise.ErrProtocol},
		"negative length":      {"MSG a 1 -1\r\n", reprise.ErrProtocol},
		"header above total":   {"HMSG a 1 20 10\r\n", reprise.ErrProtocol},
		"longer than said":     {"MSG a 1 5\r\n", reprise.ErrProtocol},
		"broken INFO":          {"INFO {\r\n", reprise.ErrProtocol},
		"another protocol":     {"HTTP/1.1 400 Bad Request\r\n", reprise.ErrProtocol},
		"garbage":              {"\x00\xff\x1b[2J\n", reprise.ErrProtocol},
	} {
		for _, greeting := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, as greeting %t", name, greeting), func(t *testing.T) {
				peer := newPeer(t, func(l *testkit.Link) {
					if (greeting || l.Handshake()) && l.Send(row.start) {
						flood(l, "x")
					}
				})
				var err error
				spent := allocated(func() {
					var c *client
					if c, err = dial(t, peer.URL(), reprise.Config{MaxReconnects: -1}); err == nil {
						testkit.Receive(t, c.Done())
						err = c.Err()
					}
				})
				require.ErrorIs(t, err, row.want)
				assert.Less(t, spent, uint64(8<<20))
				assert.Regexp(t, `^[ -~]{1,400}$`, err.Error(), "short and printable")
			})
		}
	}
}

func TestAnAnnouncedLengthIsNotAllocatedOnTrust(t *testing.T) {
	peer := newPeer(t, func(l *testkit.Link) {
		l.Handshake()
		l.Send(fmt.Sprintf("MSG a 1 %d\r\nabc", 90<<20))
	})
	spent := allocated(func() { testkit.Receive(t, connectWith(t, peer.URL(), reprise.Config{MaxReconnects: -1}).Done()) })
	assert.Less(t, spent, uint64(8<<20))
}

func TestABadLinkIsReplaced(t *testing.T) {
	t.Parallel()
	peer := newPeer(t, func(l *testkit.Link) {
		l.Handshake()
		sub, ok := l.Await("SUB")
		switch {
		case l.Number == 1:
			l.Send("MSG a 1 3\r\ntoo long\r\n")
		case ok:
			l.Deliver("a", sub.Args[1], "", "", "sound")
		}
		l.Idle()
	})
	c := connect(t, peer.URL())
	assert.Equal(t, "sound", string(next(t, c.subscribe("a", nil)).Data))
	assert.ErrorIs(t, c.event(reprise.EventDisconnected, 1).Err, reprise.ErrProtocol)
}

func drip(l *testkit.Link, text string) {
	for i := range len(text) {
		if time.Sleep(time.Millisecond); !l.Send(text[i : i+1]) {
			return
		}
	}
}

func TestAHandshakeThatNeverEndsTimesOut(t *testing.T) {
	t.Parallel()
	secureInfo := strings.Replace(testkit.Info, "{", `{"tls_required":true,`, 1)
	for name, script := range map[string]func(*testkit.Link){
		"silence":       (*testkit.Link).Hang,
		"dripped INFO":  func(l *testkit.Link) { drip(l, "INFO "+strings.Repeat(" ", 100_000)) },
		"no PONG":       func(l *testkit.Link) { l.Send(testkit.Info); l.Hang() },
		"no TLS answer": func(l *testkit.Link) { l.Send(secureInfo); l.Hang() },
		"endless +OK":   func(l *testkit.Link) { l.Send(testkit.Info); flood(l, "+OK\r\n") },
		"endless PING":  func(l *testkit.Link) { l.Send(testkit.Info); flood(l, "PING\r\n") },
	} {
		t.Run(name, func(t *testing.T) {
			ctx := patient(t)
			_, err := dial(t, newPeer(t, script).URL(), reprise.Config{ConnectTimeout: moment})
			assert.ErrorIs(t, err, reprise.ErrNoServers)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.NoError(t, ctx.Err(), "ConnectTimeout ended it")
		})
	}
}

func TestDrippedFramesAreWhole(t *testing.T) {
	t.Parallel()
	c := connect(t, newPeer(t, func(l *testkit.Link) {
		l.Handshake()
		l.Await("SUB")
		drip(l, "PING\r\nHMSG a 1 r 18 20\r\nNATS/1.0\r\nK: v\r\n\r\nhi\r\n")
		l.Idle()
	}).URL())
	m := next(t, c.subscribe("a", nil))
	assert.Equal(t, []string{"a", "r", "v", "hi"}, []string{m.Subject, m.Reply, m.Header.Get("K"), string(m.Data)})
}

func TestAFrameThatIsDrippedForEverIsAStaleLink(t *testing.T) {
	t.Parallel()
	peer := newPeer(t, func(l *testkit.Link) {
		l.Handshake()
		drip(l, "MSG a 1 100000\r\n"+strings.Repeat("x", 100_000))
	})
	c := connectWith(t, peer.URL(), reprise.Config{PingInterval: 20 * time.Millisecond, MaxReconnects: -1})
	testkit.Receive(t, c.Done())
	assert.ErrorIs(t, c.Err(), reprise.ErrStaleConnection)
}

func TestAPeerThatStopsReading(t *testing.T) {
	t.Parallel()
	const limit, size = 256 << 10, 64 << 10
	peer := newPeer(t, func(l *testkit.Link) {
		l.Handshake()
		l.Hang()
	})
	c := connectWith(t, peer.URL(), reprise.Config{
		WriteTimeout: 100 * time.Millisecond, WriteBuffer: limit, ReconnectBuffer: limit, MaxReconnects: -1,
	})
	ctx, data := patient(t), make([]byte, size)
	var err error
	for err == nil {
		// A broken link gives back the write that it had taken, so the limit counts twice.
		require.Less(t, c.Buffered(), 2*(limit+size+100))
		err = c.Publish(ctx, "a", data)
	}
	assert.ErrorIs(t, err, reprise.ErrStaleConnection)
}

func TestAPeerThatPingsAndNeverReads(t *testing.T) {
	t.Parallel()
	const reserve = 8 << 20
	stuck := make(chan struct{})
	peer := newPeer(t, func(l *testkit.Link) {
		l.Send(strings.Replace(testkit.Info, "1048576", "1", 1))
		l.Await("PING")
		l.Send("PONG\r\n")
		<-stuck
		l.Send(strings.Repeat("PING\r\n", reserve/6+1000) + "-ERR 'That was all'\r\n")
		<-t.Context().Done()
	})
	valve := newValve()
	c := connectWith(t, peer.URL(), reprise.Config{Dialer: valve, WriteBuffer: 1, ReconnectBuffer: 1, MaxReconnects: -1})
	valve.hold(c, "1")
	close(stuck)
	assert.ErrorContains(t, c.event(reprise.EventError, 1).Err, "That was all")
	assert.InDelta(t, reserve, c.Buffered(), 100)
}

func TestTheLargestLegalPayloadPasses(t *testing.T) {
	t.Parallel()
	const size = 64 << 20
	s := serve(t, `max_payload: 64MB, max_pending: 256MB, write_deadline: "1m"`)
	c := connectWith(t, s.URL(), reprise.Config{WriteTimeout: time.Minute})
	sub := c.subscribe("a", nil)
	data := bytes.Repeat([]byte("0123456789abcde"), size/15+1)[:size]
	require.NoError(t, c.Publish(t.Context(), "a", data))
	m, err := sub.Next(within(t, 2*time.Minute))
	require.NoError(t, err)
	assert.True(t, bytes.Equal(data, m.Data))
}
