package worker_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// recording is what the workers of an earlier release left on a server, as testdata/record prints it.
type recording struct {
	// Originals are the messages as the source stream held them, each with a subject of its own.
	Originals []recordedMsg
	Streams   []recordedStream
}

type recordedStream struct {
	Config    jetstream.StreamConfig
	Consumers []jetstream.ConsumerConfig
	Messages  []recordedMsg
}

type recordedMsg struct {
	Subject, Header string
	Data            []byte
	Sequence        uint64
	Time            time.Time
}

// upgraded is a new server that has been given the streams of a recording.
type upgraded struct {
	*workerEnv
	recording
}

const (
	recordedRetries = "REPRISE_RETRY_S_C_a7805b441eb6b0e1"
	recordedLetters = "REPRISE_DEAD_S"
)

// upgrade restores the source stream, and the others that are named.
func upgrade(t *testing.T, streams ...string) *upgraded {
	t.Helper()
	u := &upgraded{workerEnv: dial(t, natstest.Start(t, nil).URL())}
	text, err := os.ReadFile("testdata/stored-3b03177.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &u.recording))
	for _, name := range append(streams, "S") {
		s := u.recorded(name)
		_, err := u.JS.CreateStream(t.Context(), s.Config)
		require.NoError(t, err)
		for _, cfg := range s.Consumers {
			_, err := u.JS.CreateConsumer(t.Context(), name, cfg)
			require.NoError(t, err)
		}
		for _, m := range s.Messages {
			u.restore(m.Subject, msg.ParseHeader(m.Header), m.Data)
		}
	}
	u.consumer, err = u.JS.Consumer(t.Context(), "S", "C")
	require.NoError(t, err)
	return u
}

func (u *upgraded) recorded(name string) recordedStream {
	u.T.Helper()
	i := slices.IndexFunc(u.Streams, func(s recordedStream) bool { return s.Config.Name == name })
	require.GreaterOrEqual(u.T, i, 0, "the recording has no stream %s", name)
	return u.Streams[i]
}

func (u *upgraded) restore(subject string, header msg.Header, data []byte) {
	u.T.Helper()
	_, err := u.JS.Publish(u.T.Context(), subject, data, &jetstream.PublishOptions{Header: header})
	require.NoError(u.T, err, subject)
}

// advance makes the parked retry of an original due now, as if its time had come.
func (u *upgraded) advance(subject string) {
	u.T.Helper()
	for _, m := range u.recorded(recordedRetries).Messages {
		if header := msg.ParseHeader(m.Header); header.Get("Nats-Schedule") != "" && strings.Contains(string(m.Data), "\n"+subject) {
			header.Set("Nats-Schedule", "@at "+time.Now().UTC().Format(time.RFC3339Nano))
			u.restore(m.Subject, header, m.Data)
		}
	}
}

// assertOriginal checks that got has the content and the origin of the original with its subject.
func (u *upgraded) assertOriginal(got recordedMsg, stream, consumer string) {
	u.T.Helper()
	got.Time = got.Time.UTC()
	assert.Contains(u.T, u.Originals, got)
	assert.Equal(u.T, "S C", stream+" "+consumer, got.Subject)
}

// attemptsOf checks that the handler has seen each message whole and once, and returns the attempts by subject.
func (u *upgraded) attemptsOf(w *running) map[string]uint64 {
	u.T.Helper()
	attempts := make(map[string]uint64)
	for _, c := range w.calls.list() {
		meta := c.Metadata()
		u.assertOriginal(recordedMsg{c.Subject(), c.Header().String(), c.Data(), meta.StreamSeq, meta.Timestamp}, meta.Stream, meta.Consumer)
		assert.NotContains(u.T, attempts, c.Subject())
		attempts[c.Subject()] = meta.NumDelivered
	}
	return attempts
}

func TestUpgradeKeepsParkedRetriesAndReplays(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	u := upgrade(t, recordedRetries)
	u.awaitBacklog(worker.Backlog{Parked: 4}) // Parts and notes are no retries.

	w := u.run(worker.Config{ParkAfter: time.Minute}, succeed)
	w.awaitCalls(3)
	u.awaitBacklog(worker.Backlog{Parked: 1})
	want := map[string]uint64{"s.past": 3, "s.poison": 2, "s.replay.large": 1}
	assert.Equal(t, want, u.attemptsOf(w))
	var told []worker.Attempt
	for _, r := range w.awaitResults(len(want)) {
		told = append(told, r.Attempt)
	}
	assert.ElementsMatch(t, []worker.Attempt{{N: 3, Unparked: true}, {N: 2, Unparked: true}, {N: 1, Replays: 1, Unparked: true}}, told)

	u.advance("s.future")
	w.awaitCalls(4)
	u.awaitIdle()
	want["s.future"] = 4
	assert.Equal(t, want, u.attemptsOf(w))
}

func TestUpgradeKeepsTheNotesOfCrashes(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	u := upgrade(t, recordedRetries)
	// A recording holds no counts of deliveries. The first due message had three, and killed a worker each time.
	due, err := u.JS.Consumer(t.Context(), recordedRetries, "due")
	require.NoError(t, err)
	var held []*jetstream.Msg
	for deaths := 0; deaths < 3; {
		batch, err := due.Fetch(t.Context(), 1, &jetstream.FetchOptions{MaxWait: patience})
		require.NoError(t, err)
		require.Len(t, batch, 1)
		if strings.Contains(string(batch[0].Data()), "\ns.poison") {
			deaths++
			require.NoError(t, batch[0].Nak())
		} else {
			held = append(held, batch[0])
		}
	}
	for _, m := range held {
		require.NoError(t, m.Nak())
	}

	w := u.run(worker.Config{MaxAttempts: 2, ParkAfter: time.Minute, DeadLetter: u.queue()}, succeed)
	u.awaitBacklog(worker.Backlog{Parked: 1})
	assert.NotContains(t, u.attemptsOf(w), "s.poison")
	letters := u.letters()
	require.Len(t, letters, 1)
	l := letters[0]
	u.assertOriginal(recordedMsg{l.Subject, l.Header.String(), l.Data, l.StreamSeq, l.Published}, l.Stream, l.Consumer)
	assert.Equal(t, "s.poison", l.Subject)
	assert.Equal(t, worker.ErrCrashed.Error(), l.Error)
	testkit.Await(t, "the parts and the notes to go", func() bool { return u.StreamInfo(recordedRetries).State.Msgs == 1 })
}

func TestUpgradeKeepsDeadLetters(t *testing.T) {
	t.Parallel()
	u := upgrade(t, recordedLetters)
	q, attempts := u.queue(), make(map[string]int)
	for _, l := range u.letters() {
		u.assertOriginal(recordedMsg{l.Subject, l.Header.String(), l.Data, l.StreamSeq, l.Published}, l.Stream, l.Consumer)
		assert.Equal(t, "refused:\n\"naïve\"", l.Error)
		assert.WithinRange(t, l.FirstFailed, l.Published, l.LastFailed)
		assert.Zero(t, l.Replays)
		attempts[l.Subject] = l.Attempts
	}
	assert.Equal(t, map[string]int{"s.letter": 2, "s.letter.large": 1}, attempts)
	n, err := q.Count(t.Context(), nil)
	require.NoError(t, err)
	assert.Equal(t, 2, n)

	w := u.run(worker.Config{DeadLetter: q}, succeed)
	testkit.Await(t, "the retry stream", func() bool {
		_, err := u.JS.Stream(t.Context(), recordedRetries)
		return err == nil
	})
	n, err = q.Replay(t.Context(), nil, nil)
	require.NoError(t, err)
	assert.Equal(t, 2, n)
	w.awaitCalls(2)
	u.awaitIdle()
	assert.Equal(t, map[string]uint64{"s.letter": 1, "s.letter.large": 1}, u.attemptsOf(w))
	assert.Zero(t, u.StreamInfo(recordedLetters).State.Msgs, "the parts go with their letter")
}
