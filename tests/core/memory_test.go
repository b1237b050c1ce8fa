package core_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// These tests read the whole process's memory statistics, so none is parallel.

var payload = bytes.Repeat([]byte("x"), 128)

// connectToMirror connects to a peer that allocates nothing for a message, as a
// real server in this process would. It takes one subscription, to which it sends
// each request's payload as the reply, and each message for "mirror".
func connectToMirror(t *testing.T, cfg reprise.Config) *client {
	t.Helper()
	if raceDetector {
		t.Skip("the race detector allocates")
	}
	return connectWith(t, newPeer(t, mirror).URL(), cfg)
}

func mirror(l *testkit.Link) {
	l.Handshake()
	in, out := bufio.NewReader(l.Conn), bufio.NewWriter(l.Conn)
	for {
		if in.Buffered() == 0 && out.Flush() != nil {
			return
		}
		line, err := in.ReadSlice('\n')
		if err != nil {
			return
		}
		if string(line) == "PING\r\n" {
			_, _ = out.WriteString("PONG\r\n")
		} else if args, isPublish := bytes.CutPrefix(line, []byte("PUB ")); isPublish {
			mirrorMessage(in, out, args)
		}
	}
}

func mirrorMessage(in *bufio.Reader, out *bufio.Writer, args []byte) {
	end := bytes.LastIndexByte(args, ' ')
	size, _ := strconv.Atoi(string(bytes.TrimSpace(args[end:])))
	to := args[bytes.LastIndexByte(args[:end], ' ')+1 : end]
	mirrored := string(to) != "void"
	if mirrored {
		_, _ = out.WriteString("MSG ")
		_, _ = out.Write(to)
		_, _ = out.WriteString(" 1")
		_, _ = out.Write(args[end:])
	}
	for left := size + len("\r\n"); left > 0; {
		part, err := in.Peek(min(left, in.Size()))
		if err != nil {
			return
		}
		if mirrored {
			_, _ = out.Write(part)
		}
		_, _ = in.Discard(len(part))
		left -= len(part)
	}
}

// allocationsEach returns the allocations for each of the n messages of a run.
func allocationsEach(t *testing.T, n int, run func()) float64 {
	t.Helper()
	onlyOver(t, testkit.TCP) // The peer's WebSocket allocates too.
	each := testing.AllocsPerRun(3, run) / float64(n)
	t.Logf("%.4f allocations each", each)
	return each
}

func TestPublishAllocatesNothing(t *testing.T) {
	const n = 20_000
	c, ctx := connectToMirror(t, reprise.Config{WriteBuffer: 64 << 20}), t.Context()
	m := &msg.Msg{Subject: "void", Data: payload}
	each := allocationsEach(t, 2*n, func() {
		for range n {
			if c.Publish(ctx, "void", payload) != nil || c.PublishMsg(ctx, m) != nil {
				t.FailNow()
			}
		}
		c.flush()
	})
	assert.Less(t, each, 0.005, "only the flush and the buffer's growth allocate")
}

func TestSubscribeAllocatesPerSlab(t *testing.T) {
	const n = 20_000
	c := connectToMirror(t, reprise.Config{})
	sub := c.subscribe("mirror", nil)
	each := allocationsEach(t, n, func() {
		ctx, cancel := context.WithCancel(patient(t))
		for range n {
			_ = c.Publish(ctx, "mirror", payload)
		}
		count := 0
		require.NoError(t, sub.Consume(ctx, func(*msg.Msg) {
			if count++; count == n {
				cancel()
			}
		}))
		require.Equal(t, n, count)
	})
	assert.LessOrEqual(t, each, 0.25)
}

func TestRequestAllocatesItsReply(t *testing.T) {
	const n = 500
	c := connectToMirror(t, reprise.Config{})
	ctx := patient(t)
	each := allocationsEach(t, n, func() {
		for range n {
			if _, err := c.Request(ctx, "echo", payload); err != nil {
				t.Fatal(err)
			}
		}
	})
	assert.LessOrEqual(t, each, 3.0)
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The first only sets aside what a sync.Pool holds.
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAKeptMessagePinsAtMost16KiB(t *testing.T) {
	const keep, among = 100, 200
	for name, sizes := range map[string][]int{"tiny": {1}, "small": {128}, "mixed": {1, 128, 2000, 16, 5000}} {
		t.Run(name, func(t *testing.T) {
			c, ctx := connectToMirror(t, reprise.Config{}), patient(t)
			sub := c.subscribe("mirror", nil)
			data, kept := make([]byte, 5000), make([]*msg.Msg, keep)
			for k := range kept {
				for i := range among {
					require.NoError(t, c.Publish(ctx, "mirror", data[:sizes[i%len(sizes)]]))
				}
				for i := range among {
					if m, _ := sub.Next(ctx); i == among/2 {
						kept[k] = m
					}
				}
				require.NotNil(t, kept[k])
			}
			require.NoError(t, c.Close())

			with := liveHeap()
			clear(kept)
			each := (with - liveHeap()) / keep
			runtime.KeepAlive(kept)
			runtime.KeepAlive(data)
			t.Logf("%d bytes each", each)
			assert.Positive(t, each)
			assert.LessOrEqual(t, each, 16<<10)
		})
	}
}

func TestABacklogDoesNotPinTheMessagesOfOtherSubscriptions(t *testing.T) {
	const backlog, neighbours = 5000, 8
	c, ctx := connect(t, serve(t, "").URL()), patient(t)
	slow, busy := c.subscribe("slow", nil), c.subscribe("busy", nil)
	large := make([]byte, 1000)
	for range backlog {
		require.NoError(t, c.Publish(ctx, "slow", payload[:10]))
		for range neighbours {
			require.NoError(t, c.Publish(ctx, "busy", large))
		}
	}
	c.flush()
	require.Len(t, waiting(busy), backlog*neighbours)
	kept := make([]*msg.Msg, backlog)
	n, err := slow.TryNextBatch(kept)
	require.NoError(t, err)
	require.Equal(t, backlog, n)
	require.NoError(t, c.Close())

	with := liveHeap()
	clear(kept)
	assert.Less(t, with-liveHeap(), 8<<20, "the other subscription had 40 MB")
	runtime.KeepAlive(kept)
}

func TestAnIdleConnectionShrinksItsBuffers(t *testing.T) {
	c := connectToMirror(t, reprise.Config{PingInterval: 20 * time.Millisecond, MaxPingsOut: 10_000})
	sub, ctx := c.subscribe("mirror", nil), patient(t)
	before := liveHeap()

	const n = 50_000
	for range n {
		_ = c.Publish(ctx, "mirror", payload)
	}
	c.publish("mirror", strings.Repeat("x", 1<<20))
	require.Greater(t, liveHeap()-before, n*len(payload))
	require.Len(t, waiting(sub), n+1)

	testkit.Await(t, "the memory to be freed", func() error {
		if held := liveHeap() - before; held >= 64<<10 {
			return fmt.Errorf("%d bytes are held", held)
		}
		return nil
	})
}
