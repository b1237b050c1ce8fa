package retrystore

import (
	"bytes"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

// formerLeader relays the JetStream API under the prefix "relay", and says that streams have three
// replicas. It answers the requests that contain stale as it first did.
type formerLeader struct {
	mu      sync.Mutex
	stale   string
	answers map[string][]byte
}

func (l *formerLeader) answerAsBefore(requests string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stale = requests
}

func (l *formerLeader) answer(request string, current []byte) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, asked := l.answers[request]; !asked || l.stale == "" || !strings.Contains(request, l.stale) {
		if current = bytes.ReplaceAll(current, []byte(`"num_replicas":1`), []byte(`"num_replicas":3`)); !asked {
			l.answers[request] = current
		}
		return current
	}
	return l.answers[request]
}

func (f *fixture) behind(l *formerLeader) *Store {
	nc, ctx := f.js.Conn(), f.t.Context()
	sub, err := nc.Subscribe("relay.>", nil)
	require.NoError(f.t, err)
	var relaying sync.WaitGroup
	f.t.Cleanup(relaying.Wait)
	relaying.Go(func() {
		for m, err := sub.Next(ctx); err == nil; m, err = sub.Next(ctx) {
			if reply, err := nc.Request(ctx, "$JS.API"+strings.TrimPrefix(m.Subject, "relay"), m.Data); err == nil {
				_ = nc.Respond(ctx, m, l.answer(m.Subject+string(m.Data), reply.Data)) // The request fails without it.
			}
		}
	})
	js, err := jetstream.New(nc, &jetstream.Config{APIPrefix: "relay", Timeout: patience})
	require.NoError(f.t, err)
	store, err := Open(ctx, js, names, Options{})
	require.NoError(f.t, err)
	return store
}

func TestAFormerLeaderCannotHideAMessageOnAShelf(t *testing.T) {
	leader, ctx := &formerLeader{answers: map[string][]byte{}}, t.Context()
	store := start(t, 0).behind(leader)
	list := func() error { return store.ListShelf(ctx, "one", func(envelope.Place) {}) }
	_, err := store.ReadBack(ctx, place(1))
	require.ErrorIs(t, err, jetstream.ErrMsgNotFound)
	require.NoError(t, list())
	require.NoError(t, store.SetAside(ctx, place(1), record(1, 1)))

	for _, stale := range []string{"MSG.GET", "STREAM"} {
		leader.answerAsBefore(stale)
		_, err = store.ReadBack(ctx, place(1))
		assert.ErrorIs(t, err, jetstream.ErrUnavailable, stale)
	}
	assert.ErrorIs(t, list(), jetstream.ErrUnavailable)

	leader.answerAsBefore("")
	_, err = store.ReadBack(ctx, place(1))
	assert.NoError(t, err)
	assert.NoError(t, list())
}
