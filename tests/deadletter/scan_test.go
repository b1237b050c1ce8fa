package deadletter_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func (f *queueEnv) purgeConsumer(name string) {
	f.T.Helper()
	_, err := f.OpenStream(letterStream).Purge(f.T.Context(), &jetstream.PurgeOptions{Subject: letterPrefix + "letter." + name + ".>"})
	require.NoError(f.T, err)
}

func TestALongListTakesFewRequests(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	f := start(t)
	want := f.fill("C", 3000)
	counted, requests := f.recorded()
	assert.Equal(t, want, counted.ids(nil))
	assert.Less(t, requests(leaderGet)+requests(directGet), len(want)/4)
}

func TestAQueueWithGapsIsListedWhole(t *testing.T) {
	t.Parallel()
	f := startLimited(t, smallLimit)
	var want []uint64
	for _, run := range [][2]int{{0, 50}, {70, 1}, {1, 1}, {3, 2}, {1, 900}, {1, 5}, {1, 5}, {1, 300}, {200, 2}, {9, 2000}} {
		want = append(want, f.fill("C", run[0])...)
		f.fill("GONE", run[1])
		if run[0] == 3 {
			f.kill(ofSize(smallLimit), failed)
			want = append(want, f.StreamInfo(letterStream).State.LastSeq)
		}
	}
	rare := f.fill("RARE", 3)
	f.fill("GONE", 800)
	rare = append(rare, f.fill("RARE", 40)...)
	f.fill("GONE", 10)

	for _, direct := range []bool{true, false} {
		f.allowDirect(direct)
		counted, requests := f.recorded()
		assert.Equal(t, rare, counted.ids(&deadletter.Filter{Consumer: "RARE"}))
		assert.Less(t, requests(leaderGet), 2*len(rare), "the server finds the few letters of one consumer")
	}
	f.purgeConsumer("GONE")
	for _, direct := range []bool{true, false} {
		f.allowDirect(direct)
		counted, requests := f.recorded()
		assert.Equal(t, slices.Concat(want, rare), counted.ids(nil))
		assert.Less(t, requests(leaderGet), 1500, "a gap takes no request for each of its sequences")
	}
}

func TestATimeRangeIsFoundWithoutReadingTheRest(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.fill("C", 1000)
	want := f.fill("C", 10)
	later := f.fill("C", 1000)
	storedAt := func(id uint64) time.Time {
		letter, err := f.q.Get(t.Context(), id)
		require.NoError(t, err)
		return letter.Stored
	}
	counted, requests := f.recorded()
	assert.Equal(t, want, counted.ids(&deadletter.Filter{Since: storedAt(want[0]), Until: storedAt(later[0])}))
	assert.Empty(t, counted.ids(&deadletter.Filter{Since: time.Now().Add(time.Hour)}))
	assert.Empty(t, counted.ids(&deadletter.Filter{Until: time.Now().Add(-time.Hour)}))
	assert.Less(t, requests(leaderGet), 100)
	assert.Zero(t, requests(directGet))
}

func TestASlowLoopIsNotShownWhatWasDeletedLongAgo(t *testing.T) {
	t.Parallel()
	f := start(t)
	want := f.fill("C", 1500)
	f.fill("GONE", 2000)
	want = append(want, f.fill("C", 10)...)
	var got []uint64
	for letter, err := range f.q.List(t.Context(), nil) {
		require.NoError(t, err)
		if got = append(got, letter.ID); letter.ID == 1000 {
			f.purgeConsumer("GONE")
			time.Sleep(300 * time.Millisecond) // A page serves for less.
		}
	}
	assert.Equal(t, want, got)
}

func TestALongListEndsWithItsContext(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.fill("C", 3500)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var errs []error
	for _, err := range f.q.List(ctx, nil) {
		if errs = append(errs, err); len(errs) == 1000 {
			cancel()
		}
	}
	require.Len(t, errs, 1001)
	assert.ErrorIs(t, errs[1000], context.Canceled)

	groups, err := f.q.Summarize(ctx, nil)
	assert.ErrorIs(t, err, context.Canceled)
	assert.Nil(t, groups, "a part of a summary would mislead")
}

func TestAMirrorDoesNotBringBackDeletedLetters(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	f := start(t)
	want := f.fill("C", 50)
	f.fill("GONE", 600)
	want = append(want, f.fill("C", 10)...)
	_, err := f.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "BACKUP", Mirror: &jetstream.StreamSource{Name: letterStream}})
	require.NoError(t, err)
	testkit.Await(t, "the mirror to answer gets", func() bool {
		_, err := f.OpenStream(letterStream).GetBatch(t.Context(), 1, &jetstream.GetBatchOptions{From: want[len(want)-1], RefuseMirror: true})
		return err != nil
	})
	f.purgeConsumer("GONE")
	for range 16 { // The server picks who answers at random.
		require.Equal(t, want, f.open(f.JS, mustExist).ids(nil))
	}
}

// So it is with an import of the API that lets only one reply through.
func TestADirectGetThatIsNotAnsweredIsWaitedForOnce(t *testing.T) {
	t.Parallel()
	f := start(t)
	want := f.fill("C", 600)
	var dropped atomic.Int32
	f = f.intercepted(func(request *msg.Msg) bool { return request.Subject == directGet && dropped.Add(1) > 0 })
	for range 2 {
		assert.Equal(t, want, f.ids(nil))
	}
	assert.EqualValues(t, 1, dropped.Load())
}

func TestAListDoesNotEndAtAServerThatShutsDown(t *testing.T) {
	t.Parallel()
	f := start(t)
	want := f.fill("C", 20)
	answers := map[string]string{
		`{"seq":5,`:  `{"error":{"code":404,"err_code":10037,"description":"no message found"}}`,
		`{"seq":10,`: `{"error":{"code":404,"err_code":10059,"description":"stream not found"}}`,
		`{"seq":15,`: `{"error":{"code":503,"err_code":10008,"description":"JetStream system temporarily unavailable"}}`,
		`{"seq":18,`: "", // No answer, as during an election.
	}
	assert.Equal(t, want, f.intercepted(func(request *msg.Msg) bool {
		for start, answer := range answers {
			if strings.HasPrefix(string(request.Data), start) {
				delete(answers, start)
				return answer == "" || assert.NoError(t, f.Conn.Respond(t.Context(), request, []byte(answer)))
			}
		}
		return false
	}).ids(nil))
}

func TestAListOutlastsItsLeader(t *testing.T) {
	t.Parallel()
	ctx, cluster := t.Context(), testkit.StartClusterToBreak(t, nil)
	f := setUp(t, cluster.URL(), jetstream.StreamConfig{Replicas: 3}, nil)
	want := f.fill("C", 1500)
	var got []uint64
	for letter, err := range f.q.List(ctx, nil) {
		require.NoError(t, err)
		if got = append(got, letter.ID); len(got) == 1 {
			leader, err := cluster.StreamLeader(ctx, letterStream)
			require.NoError(t, err)
			leader.Stop()
		}
	}
	assert.Equal(t, want, got)
}

func TestLettersAreListedAndReplayedThroughALeaf(t *testing.T) {
	t.Parallel()
	const limit = 32 << 10
	port := natstest.ReservePort(t)
	hub := natstest.Start(t, &natstest.Config{Text: fmt.Sprintf("max_payload: %d\njetstream {domain: hub}\nleafnodes {listen: \"127.0.0.1:%d\"}", limit, port)})
	leaf := natstest.Start(t, &natstest.Config{NoJetStream: true, Text: fmt.Sprintf("max_payload: %d\nleafnodes {remotes: [{url: \"nats://127.0.0.1:%d\"}]}", limit, port)})
	near := setUp(t, hub.URL(), jetstream.StreamConfig{}, nil)
	near.retryStream(retries)
	near.fill("C", 100)
	for _, size := range []int{limit / 2, limit*3/4 - 1500, limit} {
		near.kill(ofSize(size), failed)
	}
	near.fill("C", 600)

	js, err := jetstream.New(connect(t, leaf.URL()).Conn, &jetstream.Config{Domain: "hub", Timeout: patience})
	require.NoError(t, err)
	testkit.Await(t, "the link", func() bool {
		_, err := js.AccountInfo(t.Context())
		return err == nil
	})
	far := near.open(js, mustExist)
	assert.Equal(t, near.list(nil), far.list(nil))
	assert.Equal(t, 703, far.replay(nil, unlimited))
	assert.Zero(t, near.Messages(letterStream))
	assert.NotContains(t, hub.Log()+leaf.Log(), "Leafnode connection closed")
}
