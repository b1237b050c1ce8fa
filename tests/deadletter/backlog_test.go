package deadletter_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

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
func (f *queueEnv) fill(consumer string, n int) (ids []uint64) {
	f.T.Helper()
	last := f.StreamInfo(letterStream).State.LastSeq
	for id := last + 1; len(ids) < n; id++ {
		letter := testkit.Record{Stream: "S", Consumer: consumer, Sequence: id, Attempts: 1, Subject: "s.a", Data: strconv.AppendUint(nil, id, 10)}
		_, err := f.JS.PublishAsync(f.T.Context(), fmt.Sprintf("%sletter.%s.%d.0", letterPrefix, consumer, id), letter.Letter(), nil)
		require.NoError(f.T, err)
		ids = append(ids, id)
	}
	require.NoError(f.T, f.JS.WaitPublished(f.T.Context()))
	return ids
}

// open returns a fixture that reaches the same queue by another client.
func (f *queueEnv) open(js *jetstream.Client, cfg *deadletter.Config) *queueEnv {
	f.T.Helper()
	other := *f
	var err error
	other.JS = js
	other.q, err = deadletter.Open(f.T.Context(), js, "S", cfg)
	require.NoError(f.T, err)
	return &other
}

// recorded is open through a proxy, which counts the requests.
func (f *queueEnv) recorded() (_ *queueEnv, requests func(subject string) int) {
	f.T.Helper()
	proxy := testkit.NewProxy(f.T, f.Server.Addr())
	return f.open(connect(f.T, proxy.Addr()).JS, mustExist), func(subject string) int {
		return len(slices.DeleteFunc(proxy.Frames(), func(frame testkit.Frame) bool { return frame.Subject != subject }))
	}
}

// intercepted is open with each API request shown to a function first, which reports whether it has dealt with it.
func (f *queueEnv) intercepted(intercept func(request *msg.Msg) bool) *queueEnv {
	f.T.Helper()
	ctx, nc := f.T.Context(), f.Conn
	relay, err := nc.Subscribe("relay.>", nil)
	require.NoError(f.T, err)
	go func() {
		_ = relay.Consume(ctx, func(request *msg.Msg) {
			if request.Subject = "$JS.API" + strings.TrimPrefix(request.Subject, "relay"); !intercept(request) {
				_ = nc.PublishMsg(ctx, request) // It fails only once the test has ended.
			}
		})
	}()
	return f.open(f.Via(jetstream.Config{APIPrefix: "relay"}).JS, mustExist)
}

// allowDirect turns the queue's direct gets on or off. The first release created queues without them.
func (f *queueEnv) allowDirect(allow bool) {
	f.T.Helper()
	f.UpdateStream(letterStream, func(cfg *jetstream.StreamConfig) { cfg.AllowDirect = allow })
}

func (f *queueEnv) ids(filter *deadletter.Filter) (ids []uint64) {
	f.T.Helper()
	for _, letter := range f.list(filter) {
		ids = append(ids, letter.ID)
	}
	return ids
}
