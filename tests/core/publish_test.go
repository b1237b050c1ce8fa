package core_test

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func header(keysAndValues ...string) msg.Header {
	var h msg.Header
	for i := 0; i < len(keysAndValues); i += 2 {
		h.Add(keysAndValues[i], keysAndValues[i+1])
	}
	return h
}

func TestPublishCarriesEveryPart(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	sub := c.subscribe(">", nil)

	for _, sent := range []*msg.Msg{
		{Subject: "empty"},
		{Subject: "a.b", Reply: "c.d", Data: []byte("\r\nPUB x 0\r\n\x00\xff")},
		{Subject: "header.only", Header: header("K", "1", "k", "2", "K", "3")},
		{Subject: "größe.注文", Header: header("K", "é"), Data: make([]byte, 100_000)},
		{Subject: strings.Repeat("s", 4000), Reply: strings.Repeat("r", 64), Header: header("K", "v"), Data: make([]byte, 1_000_000)},
	} {
		require.NoError(t, c.PublishMsg(t.Context(), sent))
		assert.Equal(t, sent, next(t, sub))
	}
}

func TestPublishersKeepTheirOrderAndTheirBuffers(t *testing.T) {
	t.Parallel()
	const publishers, each = 8, 500
	c := connectWith(t, serve(t, "").URL(), reprise.Config{WriteBuffer: 1 << 10})
	sub := c.subscribe("from.*", nil)

	var wg sync.WaitGroup
	for p := range publishers {
		wg.Go(func() {
			var reused []byte
			for i := range int64(each) {
				reused = strconv.AppendInt(reused[:0], i, 10)
				assert.NoError(t, c.Publish(t.Context(), "from."+strconv.Itoa(p), reused))
			}
		})
	}
	wg.Wait()
	counts := map[string]int{}
	for range publishers * each {
		m := next(t, sub)
		require.Equal(t, strconv.Itoa(counts[m.Subject]), string(m.Data))
		counts[m.Subject]++
	}
}

func TestBadNamesAreRefusedLocally(t *testing.T) {
	t.Parallel()
	c, proxy, _ := proxied(t, reprise.Config{})
	ctx := patient(t)
	refuse := func(m *msg.Msg, want error) {
		t.Helper()
		assert.ErrorIs(t, c.PublishMsg(ctx, m), want)
		_, err := c.RequestMsg(ctx, m)
		assert.ErrorIs(t, err, want)
		_, err = gather(c.RequestMany(ctx, m, nil))
		assert.ErrorIs(t, err, want)
	}

	for _, bad := range []string{"a b", "a\tb", "a\r\nPUB b 0", "a\n", "a\x00", ".a", "a.", "a..b", "a.>.b", "", strings.Repeat("a", 5000)} {
		assert.ErrorIs(t, c.Publish(ctx, bad, nil), reprise.ErrInvalidSubject)
		_, err := c.Request(ctx, bad, nil)
		assert.ErrorIs(t, err, reprise.ErrInvalidSubject)
		_, err = c.Subscribe(bad, nil)
		assert.ErrorIs(t, err, reprise.ErrInvalidSubject)
		assert.ErrorIs(t, c.Respond(ctx, &msg.Msg{Reply: bad}, nil), reprise.ErrInvalidSubject)
		refuse(&msg.Msg{Subject: bad}, reprise.ErrInvalidSubject)
	}
	for _, bad := range []string{"a b", "a\r\nb", "*", ">"} {
		refuse(&msg.Msg{Subject: "a", Reply: bad}, reprise.ErrInvalidSubject)
		_, err := c.Subscribe("a", &reprise.SubscribeOptions{Queue: bad})
		assert.ErrorIs(t, err, reprise.ErrInvalidName)
	}
	for _, bad := range []msg.Header{header("a b", "v"), header("a\r\nb", "v"), header("a:b", "v"), header("", "v"), header("k", "v\r\nOther: w")} {
		refuse(&msg.Msg{Subject: "a", Header: bad}, msg.ErrInvalidHeader)
	}
	refuse(nil, reprise.ErrInvalidSubject)

	c.flush()
	assert.Empty(t, frames(proxy, 1, "PUB", "HPUB", "SUB"))
	c.requireAlive()
	assert.Zero(t, c.Stats().Reconnects)
}

func TestMaxPayloadCountsTheHeader(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "max_payload: 1000").URL())
	sub := c.subscribe("a", nil)
	h := header("K", "v")
	room := 1000 - len(h.String())

	assert.ErrorIs(t, c.Publish(t.Context(), "a", make([]byte, 1001)), reprise.ErrMaxPayload)
	assert.ErrorIs(t, c.PublishMsg(t.Context(), &msg.Msg{Subject: "a", Header: h, Data: make([]byte, room+1)}), reprise.ErrMaxPayload)
	_, err := c.Request(t.Context(), "a", make([]byte, 1001))
	assert.ErrorIs(t, err, reprise.ErrMaxPayload)

	require.NoError(t, c.PublishMsg(t.Context(), &msg.Msg{Subject: "a", Header: h, Data: make([]byte, room)}))
	assert.Len(t, next(t, sub).Data, room)
}

func TestOneMessageMayExceedTheWriteBuffer(t *testing.T) {
	t.Parallel()
	c := connectWith(t, serve(t, "").URL(), reprise.Config{WriteBuffer: 64})
	sub := c.subscribe("a", nil)
	large := strings.Repeat("x", 16<<10)
	c.publish("a", large, large)
	assert.Equal(t, []string{large, large}, waiting(sub))
}

func TestPublishWithAnEndedContextSendsNothing(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, c.Publish(ctx, "a", nil), context.Canceled)
	assert.Zero(t, c.Stats().OutMsgs)
}

func TestPublishersWaitForRoom(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	valve := newValve()
	c := connectWith(t, s.URL(), reprise.Config{WriteBuffer: 100, Dialer: valve})
	sub := c.subscribe("a", nil)
	filler := strings.Repeat("x", 100)

	valve.hold(c, "in the writer's hands")
	c.queue("a", filler)
	assert.Equal(t, len("PUB a 100\r\n"+filler+"\r\n"), c.Buffered())
	err := c.Publish(within(t, moment), "a", []byte("refused"))
	assert.ErrorIs(t, err, reprise.ErrBufferFull)
	assert.ErrorIs(t, err, context.DeadlineExceeded)

	blocked := start(func() error { return c.Publish(t.Context(), "a", []byte("waited")) })
	requireSilent(t, blocked)
	valve.release()
	require.NoError(t, testkit.Receive(t, blocked))
	c.flush()
	assert.Equal(t, []string{"in the writer's hands", filler, "waited"}, waiting(sub))
}

func TestFlushWaitsForTheServer(t *testing.T) {
	t.Parallel()
	c, proxy, _ := proxied(t, reprise.Config{})
	proxy.Stall()
	c.queue("a", "1")
	assert.ErrorIs(t, c.Flush(within(t, moment)), context.DeadlineExceeded)

	flushed := start(func() error { return c.Flush(t.Context()) })
	requireSilent(t, flushed)
	proxy.Resume()
	require.NoError(t, testkit.Receive(t, flushed))
	assert.Equal(t, []string{"PUB a 1\r\n1\r\n"}, frames(proxy, 1, "PUB"))
}

func TestNoEcho(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	c := connectWith(t, s.URL(), reprise.Config{NoEcho: true})
	sub := c.subscribe("a", nil)
	c.publish("a", "own")
	connect(t, s.URL()).publish("a", "other")
	assert.Equal(t, "other", string(next(t, sub).Data))
}
