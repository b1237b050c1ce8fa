package console_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/console"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/retries"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const patience = testkit.Patience

// The pages of the stream "S" and its consumer "C".
const (
	lettersPage  = "/streams/S/letters"
	consumerPage = "/streams/S/consumers/C"
	retriesPage  = consumerPage + "/retries"
)

var writable = console.Config{AllowChanges: true}

func TestMain(m *testing.M) { testkit.Main(m) }

// connect returns a client whose publishes outlast an election.
func connect(t *testing.T, url string) *jetstream.Client {
	t.Helper()
	// A request that a broken link or a stopped server swallows holds a test up for the timeout.
	return testkit.Connect(t, url, nil, &jetstream.Config{Timeout: 5 * time.Second, PublishRetries: 20, PublishRetryWait: 20 * time.Millisecond}).JS
}

// shop is a stream on the subjects that begin with its name in lower case, with one of its consumers.
type shop struct {
	t        *testing.T
	server   *natstest.Server
	js       *jetstream.Client
	consumer *jetstream.Consumer
	letters  *deadletter.Queue

	mu sync.Mutex
	// mended has the worker succeed, and handled has the subjects that it has then had.
	mended  bool
	handled []string
}

// open starts a server with the stream "S" and the consumer "C".
func open(t *testing.T) *shop {
	t.Helper()
	server := natstest.Start(t, nil)
	s := openOn(t, connect(t, server.URL()), "S", "C", 1)
	s.server = server
	return s
}

func openOn(t *testing.T, js *jetstream.Client, stream, consumer string, replicas int) *shop {
	t.Helper()
	s := &shop{t: t, js: js}
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: stream, Subjects: []string{strings.ToLower(stream) + ".>"}, Replicas: replicas})
	require.NoError(t, err)
	s.consumer, err = worker.CreateConsumer(t.Context(), js, stream, consumer)
	require.NoError(t, err)
	s.letters, err = deadletter.Open(t.Context(), js, stream, nil)
	require.NoError(t, err)
	return s
}

func (s *shop) publish(m *msg.Msg) {
	s.t.Helper()
	_, err := s.js.Publish(s.t.Context(), m.Subject, m.Data, &jetstream.PublishOptions{Header: m.Header})
	require.NoError(s.t, err)
}

// buryMsg makes a dead letter of a message, while no worker runs.
func (s *shop) buryMsg(m *msg.Msg, f deadletter.Failure) {
	s.t.Helper()
	s.publish(m)
	batch := testkit.Fetch(s.t, s.consumer, 1)
	require.NoError(s.t, s.letters.Put(s.t.Context(), batch[0], f))
	require.NoError(s.t, batch[0].AckConfirmed(s.t.Context()))
}

// bury makes n letters, on the subjects that follow a prefix with 1 to n. Their errors end in that number too.
func (s *shop) bury(n int, subject, failure string) {
	s.t.Helper()
	for i := 1; i <= n; i++ {
		s.buryMsg(&msg.Msg{Subject: fmt.Sprint(subject, ".", i)}, deadletter.Failure{Err: fmt.Errorf("%s for order %d", failure, i)})
	}
}

// work runs a worker whose key is the second token. Until the shop is mended, it parks each message
// for the time in its body, with the error in its header. It holds one with the body "hang" until the test ends.
func (s *shop) work(limits worker.Limits) (stop func()) {
	s.t.Helper()
	cfg := worker.Config{Concurrency: 1, DeadLetter: s.letters, Logger: testkit.Silent}
	if s.js.Conn().ServerInfo().AtLeast(2, 12) {
		cfg.ParkAfter, cfg.Key, cfg.PerKey = time.Second, worker.KeyFromToken(1), limits
	}
	w, err := worker.New(s.handle, cfg)
	require.NoError(s.t, err)
	ended := make(chan error, 1)
	ctx, cancel := context.WithCancel(s.t.Context())
	go func() { ended <- w.Run(ctx, s.consumer) }()
	stop = sync.OnceFunc(func() { cancel(); require.NoError(s.t, <-ended) })
	s.t.Cleanup(stop)
	testkit.Await(s.t, "the worker's retry stream", func() bool {
		_, err := s.js.Consumer(s.t.Context(), worker.RetryStreamName(s.consumer.Stream(), s.consumer.Name()), "due")
		return err == nil
	})
	return stop
}

func (s *shop) handle(_ context.Context, m *jetstream.Msg) error {
	if string(m.Data()) == "hang" {
		<-s.t.Context().Done()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mended {
		s.handled = append(s.handled, m.Subject())
		return nil
	}
	delay, err := time.ParseDuration(string(m.Data()))
	if err != nil {
		return ack.Permanent(err)
	}
	return ack.RetryAfter(delay, errors.New(m.Header().Get("Error")))
}

func (s *shop) mend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mended = true
}

// awaitHandled returns the subjects of the first n messages that have succeeded.
func (s *shop) awaitHandled(n int) (subjects []string) {
	s.t.Helper()
	testkit.Await(s.t, fmt.Sprint(n, " successes"), func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		subjects = append([]string(nil), s.handled...)
		return len(subjects) >= n
	})
	return subjects
}

// park has the worker park n messages, on the subjects that follow a prefix with 1 to n.
func (s *shop) park(n int, subject, failure string, delay time.Duration) {
	s.t.Helper()
	before := len(s.waiting())
	for i := 1; i <= n; i++ {
		m := &msg.Msg{Subject: fmt.Sprint(subject, ".", i), Data: []byte(delay.String())}
		m.Header.Set("Error", fmt.Sprintf("%s for order %d", failure, i))
		s.publish(m)
	}
	testkit.Await(s.t, "the parked retries", func() bool {
		backlog, err := worker.ReadBacklog(s.t.Context(), s.consumer)
		return err == nil && backlog.Undelivered+backlog.Unacked == 0 && int(backlog.Parked) == before+n && len(s.waiting()) == before+n
	})
}

// waiting returns the subjects of the retries.
func (s *shop) waiting() (subjects []string) {
	s.t.Helper()
	q, err := retries.Open(s.t.Context(), s.consumer)
	require.NoError(s.t, err)
	for r, err := range q.List(s.t.Context(), nil) {
		require.NoError(s.t, err)
		subjects = append(subjects, r.Subject)
	}
	return subjects
}

// dead returns the subjects of the letters.
func (s *shop) dead() (subjects []string) {
	s.t.Helper()
	for l, err := range s.letters.List(s.t.Context(), nil) {
		require.NoError(s.t, err)
		subjects = append(subjects, l.Subject)
	}
	return subjects
}

// numbered returns the subjects that follow a prefix with the numbers from first to last, up or down.
func numbered(prefix string, first, last int) (subjects []string) {
	for i := first; ; i += min(max(last-first, -1), 1) {
		if subjects = append(subjects, fmt.Sprint(prefix, ".", i)); i == last {
			return subjects
		}
	}
}

func (s *shop) console(cfg console.Config) *visitor { return serve(s.t, s.js, cfg) }

func serve(t *testing.T, js *jetstream.Client, cfg console.Config) *visitor {
	t.Helper()
	v := &visitor{t: t, log: new(journal), header: make(http.Header)}
	cfg.Logger = slog.New(slog.NewJSONHandler(v.log, nil))
	var err error
	v.handler, err = console.New(js, &cfg)
	require.NoError(t, err)
	t.Cleanup(v.close)
	return v
}

func (v *visitor) close() {
	closer, ok := v.handler.(io.Closer)
	require.True(v.t, ok)
	require.NoError(v.t, closer.Close())
}

// journal is the console's log.
type journal struct {
	mu    sync.Mutex
	lines bytes.Buffer
}

type logEntry struct {
	Msg, User, Action, Stream, Consumer, Key, Filter, IDs string
	Counted, Done                                         int
	Stopped                                               bool
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.lines.Write(p)
}

func (v *visitor) logged() (entries []logEntry) {
	v.log.mu.Lock()
	defer v.log.mu.Unlock()
	for line := range bytes.Lines(v.log.lines.Bytes()) {
		var e logEntry
		require.NoError(v.t, json.Unmarshal(line, &e))
		entries = append(entries, e)
	}
	return entries
}
