package jetstream_test

import (
	"encoding/json"
	"errors"
	"iter"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const (
	patience = testkit.Patience
	// tick is a short pause for a client's settings.
	tick = 5 * time.Millisecond
)

func TestMain(m *testing.M) { testkit.Main(m) }

// streamEnv adds to the fixture the helpers of this package.
type streamEnv struct{ *testkit.Fixture }

func start(t *testing.T, cfg *natstest.Config) *streamEnv {
	t.Helper()
	return &streamEnv{testkit.Start(t, cfg)}
}

func connectTo(t *testing.T, url string, connCfg *reprise.Config, jsCfg *jetstream.Config) *streamEnv {
	t.Helper()
	return &streamEnv{testkit.Connect(t, url, connCfg, jsCfg)}
}

// store puts one message on each subject, in order. The bodies count from "1".
func (f *streamEnv) store(subjects ...string) {
	f.T.Helper()
	for i, subject := range subjects {
		f.storeMsg(&msg.Msg{Subject: subject, Data: []byte(strconv.Itoa(i + 1))})
	}
}

// storeN puts n messages on a subject. The bodies count from "1".
func (f *streamEnv) storeN(subject string, n int) {
	f.T.Helper()
	for i := range n {
		f.storeMsg(&msg.Msg{Subject: subject, Data: []byte(strconv.Itoa(i + 1))})
	}
}

// storeMsg returns once a stream has stored m.
func (f *streamEnv) storeMsg(m *msg.Msg) {
	f.T.Helper()
	f.rawRequest(m)
}

// rawRequest sends a request past the JetStream client, and returns its answer, which is no refusal.
func (f *streamEnv) rawRequest(m *msg.Msg) []byte {
	f.T.Helper()
	var reply *msg.Msg
	var err error
	// A cluster's servers hear of a new stream's subjects a moment after its creation.
	testkit.Await(f.T, "a responder on "+m.Subject, func() bool {
		reply, err = f.Conn.RequestMsg(f.T.Context(), m)
		return !errors.Is(err, reprise.ErrNoResponders)
	})
	require.NoError(f.T, err)
	var outcome struct{ Error *jetstream.APIError }
	require.NoError(f.T, json.Unmarshal(reply.Data, &outcome))
	require.Nil(f.T, outcome.Error)
	return reply.Data
}

// collect returns what a list yields before its end or its error.
func collect[T any](list iter.Seq2[T, error]) ([]T, error) {
	var all []T
	for entry, err := range list {
		if err != nil {
			return all, err
		}
		all = append(all, entry)
	}
	return all, nil
}
