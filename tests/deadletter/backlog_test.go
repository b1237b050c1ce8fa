package deadletter_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const (
	leaderGet = "$JS.API.STREAM.MSG.GET." + letterStream
	directGet = "$JS.API.DIRECT.GET." + letterStream
)

var mustExist = &deadletter.Config{MustExist: true}

// fill stores n letters of a consumer, each with its ID as its body, and returns the IDs.
func (f *fixture) fill(consumer string, n int) (ids []uint64) {
	f.t.Helper()
	last := f.stream(letterStream).CachedInfo().State.LastSeq
	for id := last + 1; len(ids) < n; id++ {
		letter := testkit.Record{Stream: "S", Consumer: consumer, Sequence: id, Attempts: 1, Subject: "s.a", Data: strconv.AppendUint(nil, id, 10)}
		_, err := f.js.PublishAsync(f.t.Context(), fmt.Sprintf("%sletter.%s.%d.0", letterPrefix, consumer, id), letter.Letter(), nil)
		require.NoError(f.t, err)
		ids = append(ids, id)
	}
	require.NoError(f.t, f.js.WaitPublished(f.t.Context()))
	return ids
}

// open returns a fixture that reaches the same queue by another client.
func (f *fixture) open(js *jetstream.Client, cfg *deadletter.Config) *fixture {
	f.t.Helper()
	other := *f
	var err error
	other.js = js
	other.q, err = deadletter.Open(f.t.Context(), js, "S", cfg)
	require.NoError(f.t, err)
	return &other
}

// recorded is open through a proxy, which counts the requests.
func (f *fixture) recorded() (_ *fixture, requests func(subject string) int) {
	f.t.Helper()
	proxy := testkit.NewProxy(f.t, f.server.Addr())
	return f.open(connect(f.t, proxy.Addr()), mustExist), func(subject string) int {
		return len(slices.DeleteFunc(proxy.Frames(), func(frame testkit.Frame) bool { return frame.Subject != subject }))
	}
}

// intercepted is open with each API request shown to a function first, which reports whether it has dealt with it.
func (f *fixture) intercepted(intercept func(request *msg.Msg) bool) *fixture {
	f.t.Helper()
	ctx, nc := f.t.Context(), f.js.Conn()
	relay, err := nc.Subscribe("relay.>", nil)
	require.NoError(f.t, err)
	go func() {
		_ = relay.Consume(ctx, func(request *msg.Msg) {
			if request.Subject = "$JS.API" + strings.TrimPrefix(request.Subject, "relay"); !intercept(request) {
				_ = nc.PublishMsg(ctx, request) // It fails only once the test has ended.
			}
		})
	}()
	js, err := jetstream.New(nc, &jetstream.Config{APIPrefix: "relay", Timeout: patience})
	require.NoError(f.t, err)
	return f.open(js, mustExist)
}

// allowDirect turns the queue's direct gets on or off. The first release created queues without them.
func (f *fixture) allowDirect(allow bool) {
	f.t.Helper()
	cfg := f.stream(letterStream).CachedInfo().Config
	cfg.AllowDirect = allow
	_, err := f.js.UpdateStream(f.t.Context(), cfg)
	require.NoError(f.t, err)
}

func (f *fixture) ids(filter *deadletter.Filter) (ids []uint64) {
	f.t.Helper()
	for _, letter := range f.list(filter) {
		ids = append(ids, letter.ID)
	}
	return ids
}

func (f *fixture) await(what string, condition func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		require.True(f.t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}
