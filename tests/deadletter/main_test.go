package deadletter_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const (
	// patience bounds a wait for something that must happen, on a busy machine too.
	patience = 30 * time.Second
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

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, testkit.ServerLeftovers()...) }

// fixture is the stream "S" on the subjects "s.>", with its consumer "C" and its queue.
type fixture struct {
	t      *testing.T
	server *natstest.Server
	js     *jetstream.Client
	source *jetstream.Stream
	c      *jetstream.Consumer
	q      *deadletter.Queue
}

func start(t *testing.T) *fixture { return startLimited(t, 1<<20) }

func startLimited(t *testing.T, maxPayload int) *fixture {
	t.Helper()
	server := natstest.Start(t, &natstest.Config{Text: "max_payload: " + strconv.Itoa(maxPayload)})
	f := setUp(t, server.URL(), jetstream.StreamConfig{}, nil)
	f.server = server
	return f
}

func connect(t *testing.T, url string) *jetstream.Client {
	t.Helper()
	nc, err := reprise.Connect(t.Context(), url, &reprise.Config{
		ConnectTimeout: patience, Logger: slog.New(slog.DiscardHandler),
		ReconnectDelay: func(int) time.Duration { return 20 * time.Millisecond },
	})
	require.NoError(t, err)
	t.Cleanup(func() { _ = nc.Close() })
	js, err := jetstream.New(nc, &jetstream.Config{Timeout: patience, PublishRetries: 20, PublishRetryWait: 20 * time.Millisecond})
	require.NoError(t, err)
	return js
}

func setUp(t *testing.T, url string, source jetstream.StreamConfig, cfg *deadletter.Config) *fixture {
	t.Helper()
	f := &fixture{t: t, js: connect(t, url)}
	source.Name, source.Subjects = "S", []string{"s.>"}
	var err error
	f.source, err = f.js.CreateStream(t.Context(), source)
	require.NoError(t, err)
	f.c = f.consumer("C")
	f.q, err = deadletter.Open(t.Context(), f.js, "S", cfg)
	require.NoError(t, err)
	return f
}

func (f *fixture) consumer(name string) *jetstream.Consumer {
	f.t.Helper()
	c, err := f.js.CreateConsumer(f.t.Context(), "S", jetstream.ConsumerConfig{Durable: name, AckWait: time.Hour})
	require.NoError(f.t, err)
	return c
}

// retryStream creates a consumer's retry stream as a worker does, and returns its consumer.
func (f *fixture) retryStream(names testkit.Retries) *jetstream.Consumer {
	f.t.Helper()
	_, err := f.js.CreateStream(f.t.Context(), jetstream.StreamConfig{
		Name: names.Name(), Subjects: []string{names.Subjects()}, Retention: jetstream.WorkQueuePolicy,
		AllowMsgSchedules: f.js.Conn().ServerInfo().AtLeast(2, 12),
	})
	require.NoError(f.t, err)
	due, err := f.js.CreateConsumer(f.t.Context(), names.Name(), jetstream.ConsumerConfig{
		Durable: testkit.DueConsumer, FilterSubject: names.Due(), AckWait: time.Hour,
	})
	require.NoError(f.t, err)
	return due
}

func (f *fixture) publish(m *msg.Msg) {
	f.t.Helper()
	_, err := f.js.Publish(f.t.Context(), m.Subject, m.Data, &jetstream.PublishOptions{Header: m.Header})
	require.NoError(f.t, err)
}

func (f *fixture) next(c *jetstream.Consumer) *jetstream.Msg {
	f.t.Helper()
	batch, err := c.Fetch(f.t.Context(), 1, &jetstream.FetchOptions{MaxWait: patience})
	require.NoError(f.t, err)
	require.Len(f.t, batch, 1)
	return batch[0]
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
func (f *fixture) nextDue(due *jetstream.Consumer) (*jetstream.Msg, head) {
	f.t.Helper()
	m := f.next(due)
	line, rest, _ := bytes.Cut(m.Data(), []byte("\n"))
	var h head
	require.NoError(f.t, json.Unmarshal(line, &h))
	subject, content := string(rest[:h.SubjectSize]), rest[h.SubjectSize:]
	for i := range h.Parts.Count {
		part, err := f.stream(retries.Name()).GetLastMsg(f.t.Context(), fmt.Sprintf("$REPRISE.RETRY.S.C.part.%d.%d.%s.%d", h.Sequence, h.Stored, h.Parts.Set, i), nil)
		require.NoError(f.t, err)
		content = append(content, part.Data...)
	}
	return m.With(&msg.Msg{Subject: subject, Header: msg.ParseHeader(string(content[:h.HeaderSize])), Data: content[h.HeaderSize:]}, msg.Metadata{
		Stream: h.Stream, Consumer: h.Consumer, StreamSeq: h.Sequence, Timestamp: time.Unix(0, h.Stored), NumDelivered: h.Attempts + m.Metadata().NumDelivered,
	}), h
}

// kill publishes a message and dead-letters its delivery to "C".
func (f *fixture) kill(m *msg.Msg, failure deadletter.Failure) *jetstream.Msg {
	f.t.Helper()
	f.publish(m)
	delivery := f.next(f.c)
	require.NoError(f.t, f.q.Put(f.t.Context(), delivery, failure))
	return delivery
}

// killN makes n letters, whose bodies count from "1".
func (f *fixture) killN(n int) {
	f.t.Helper()
	for i := range n {
		f.kill(&msg.Msg{Subject: "s.a", Data: []byte(strconv.Itoa(i + 1))}, failed)
	}
}

func (f *fixture) list(filter *deadletter.Filter) []*deadletter.Letter {
	f.t.Helper()
	var all []*deadletter.Letter
	for letter, err := range f.q.List(f.t.Context(), filter) {
		require.NoError(f.t, err)
		all = append(all, letter)
	}
	return all
}

func (f *fixture) only() *deadletter.Letter {
	f.t.Helper()
	all := f.list(nil)
	require.Len(f.t, all, 1)
	return all[0]
}

func (f *fixture) replay(filter *deadletter.Filter, o *deadletter.ReplayOptions) int {
	f.t.Helper()
	n, err := f.q.Replay(f.t.Context(), filter, o)
	require.NoError(f.t, err)
	return n
}

func (f *fixture) stream(name string) *jetstream.Stream {
	f.t.Helper()
	s, err := f.js.Stream(f.t.Context(), name)
	require.NoError(f.t, err)
	return s
}

// held counts a stream's messages, parts included.
func (f *fixture) held(stream string) int { return int(f.stream(stream).CachedInfo().State.Msgs) }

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
