package deadletter_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const (
	patience = testkit.Patience
	// smallLimit is a payload limit at which parts are cheap to test.
	smallLimit = 4096
	// The name of the queue of "S", and the start of its subjects.
	letterStream, letterPrefix = "REPRISE_DEAD_S", "$REPRISE.DEAD.S."
)

var (
	failed    = deadletter.Failure{Err: errors.New("it failed")}
	unlimited = &deadletter.ReplayOptions{Rate: -1}
	retries   = testkit.Retries{Stream: "S", Consumer: "C"}
)

func TestMain(m *testing.M) { testkit.Main(m) }

// queueEnv adds to the fixture the stream "S", its consumer "C" and its dead-letter queue.
type queueEnv struct {
	*testkit.Fixture
	source *jetstream.Stream
	c      *jetstream.Consumer
	q      *deadletter.Queue
}

func start(t *testing.T) *queueEnv { return startLimited(t, 1<<20) }

func startLimited(t *testing.T, maxPayload int) *queueEnv {
	t.Helper()
	server := natstest.Start(t, &natstest.Config{Text: "max_payload: " + strconv.Itoa(maxPayload)})
	f := setUp(t, server.URL(), jetstream.StreamConfig{}, nil)
	f.Server = server
	return f
}

// connect returns a client whose publishes outlast an election.
func connect(t *testing.T, url string) *testkit.Fixture {
	t.Helper()
	return testkit.Connect(t, url, nil, &jetstream.Config{PublishRetries: 20, PublishRetryWait: 20 * time.Millisecond})
}

func setUp(t *testing.T, url string, source jetstream.StreamConfig, cfg *deadletter.Config) *queueEnv {
	t.Helper()
	f := &queueEnv{Fixture: connect(t, url)}
	f.source, f.c = f.CreateStream(source), f.consumer("C")
	var err error
	f.q, err = deadletter.Open(t.Context(), f.JS, "S", cfg)
	require.NoError(t, err)
	return f
}

func (f *queueEnv) consumer(name string) *jetstream.Consumer {
	f.T.Helper()
	return f.CreateConsumer(jetstream.ConsumerConfig{Durable: name, AckWait: time.Hour})
}

// retryStream creates a consumer's retry stream as a worker does, and returns its consumer.
func (f *queueEnv) retryStream(names testkit.Retries) *jetstream.Consumer {
	f.T.Helper()
	_, err := f.JS.CreateStream(f.T.Context(), jetstream.StreamConfig{
		Name: names.Name(), Subjects: []string{names.Subjects()}, Retention: jetstream.WorkQueuePolicy,
		AllowMsgSchedules: f.Conn.ServerInfo().AtLeast(2, 12),
	})
	require.NoError(f.T, err)
	due, err := f.JS.CreateConsumer(f.T.Context(), names.Name(), jetstream.ConsumerConfig{
		Durable: testkit.DueConsumer, FilterSubject: names.Due(), AckWait: time.Hour,
	})
	require.NoError(f.T, err)
	return due
}

func (f *queueEnv) publish(m *msg.Msg) {
	f.T.Helper()
	_, err := f.JS.Publish(f.T.Context(), m.Subject, m.Data, &jetstream.PublishOptions{Header: m.Header})
	require.NoError(f.T, err)
}

func (f *queueEnv) next(c *jetstream.Consumer) *jetstream.Msg {
	f.T.Helper()
	return testkit.Fetch(f.T, c, 1)[0]
}

// head is the first line of a record, as docs/stored-formats.md has it.
type head struct {
	Stream, Consumer string
	Sequence         uint64
	Stored           int64 `json:"stored_ns"`
	Attempts         uint64
	Replays          int   `json:"generation"`
	Replayed         int64 `json:"replayed_ns"`
	SubjectSize      int   `json:"subject_size"`
	HeaderSize       int   `json:"header_size"`
	Parts            struct {
		Set   string
		Count int
	}
}

// nextDue returns the next due message as a handler sees it, and the head of its record.
func (f *queueEnv) nextDue(due *jetstream.Consumer) (*jetstream.Msg, head) {
	f.T.Helper()
	m := f.next(due)
	line, rest, _ := bytes.Cut(m.Data(), []byte("\n"))
	var h head
	require.NoError(f.T, json.Unmarshal(line, &h))
	subject, content := string(rest[:h.SubjectSize]), rest[h.SubjectSize:]
	for i := range h.Parts.Count {
		part, err := f.OpenStream(retries.Name()).GetLastMsg(f.T.Context(), fmt.Sprintf("$REPRISE.RETRY.S.C.part.%d.%d.%s.%d", h.Sequence, h.Stored, h.Parts.Set, i), nil)
		require.NoError(f.T, err)
		content = append(content, part.Data...)
	}
	return m.With(&msg.Msg{Subject: subject, Header: msg.ParseHeader(string(content[:h.HeaderSize])), Data: content[h.HeaderSize:]}, msg.Metadata{
		Stream: h.Stream, Consumer: h.Consumer, StreamSeq: h.Sequence, Timestamp: time.Unix(0, h.Stored), NumDelivered: h.Attempts + m.Metadata().NumDelivered,
	}), h
}

// kill publishes a message and dead-letters its delivery to "C".
func (f *queueEnv) kill(m *msg.Msg, failure deadletter.Failure) *jetstream.Msg {
	f.T.Helper()
	f.publish(m)
	delivery := f.next(f.c)
	require.NoError(f.T, f.q.Put(f.T.Context(), delivery, failure))
	return delivery
}

// killN makes n letters, whose bodies count from "1".
func (f *queueEnv) killN(n int) {
	f.T.Helper()
	for i := range n {
		f.kill(&msg.Msg{Subject: "s.a", Data: []byte(strconv.Itoa(i + 1))}, failed)
	}
}

func (f *queueEnv) list(filter *deadletter.Filter) []*deadletter.Letter {
	f.T.Helper()
	var all []*deadletter.Letter
	for letter, err := range f.q.List(f.T.Context(), filter) {
		require.NoError(f.T, err)
		all = append(all, letter)
	}
	return all
}

func (f *queueEnv) only() *deadletter.Letter {
	f.T.Helper()
	all := f.list(nil)
	require.Len(f.T, all, 1)
	return all[0]
}

func (f *queueEnv) replay(filter *deadletter.Filter, o *deadletter.ReplayOptions) int {
	f.T.Helper()
	n, err := f.q.Replay(f.T.Context(), filter, o)
	require.NoError(f.T, err)
	return n
}

func bodies(all []*deadletter.Letter) (texts []string) {
	for _, letter := range all {
		texts = append(texts, string(letter.Data))
	}
	return texts
}

func header(pairs ...string) (h msg.Header) {
	for i := 0; i < len(pairs); i += 2 {
		h.Add(pairs[i], pairs[i+1])
	}
	return h
}

// ofSize returns a message whose header and random body take size bytes together.
func ofSize(size int) *msg.Msg {
	m := &msg.Msg{Subject: "s.large", Header: header("Kind", "large")}
	m.Data = make([]byte, size-len(m.Header.String()))
	_, _ = rand.NewChaCha8([32]byte{}).Read(m.Data)
	return m
}
