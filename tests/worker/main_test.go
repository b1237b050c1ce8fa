package worker_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const (
	// patience bounds a wait for something that must happen, on a busy machine too.
	patience = 30 * time.Second
	tick     = 10 * time.Millisecond
	// moment is how long a test waits for something that must not happen.
	moment = 250 * time.Millisecond
	// notice is the time that a test gives a busy worker to learn of a change on the server.
	notice = time.Second
	// shortLease is an AckWait that a test can outlast, and that a busy machine can still renew.
	shortLease = time.Second
)

var (
	errBoom = errors.New("boom")
	silent  = slog.New(slog.DiscardHandler)
	retries = testkit.Retries{Stream: "S", Consumer: "C"}
)

func TestMain(m *testing.M) {
	if url := os.Getenv(doomedVariable); url != "" {
		doomedWorker(url)
	}
	runLedgerWorkerIfAsked()
	_ = flag.Set("test.parallel", "12") // These tests mostly wait. The command line still has the last word.
	// A server that is stopped while it creates a stream leaves these two running.
	const server = "github.com/nats-io/nats-server/v2/server"
	goleak.VerifyTestMain(m, goleak.IgnoreTopFunction(server+".(*fileStore).flushStreamStateLoop"), goleak.IgnoreTopFunction(server+"/ats.Register.func1"))
}

// fixture is a connection to a server with the stream "S" on "s.>", and its consumer "C".
type fixture struct {
	t        *testing.T
	server   *natstest.Server
	url      string
	nc       *reprise.Conn
	js       *jetstream.Client
	consumer *jetstream.Consumer
}

// setup is what a test changes of the defaults.
type setup struct {
	server   natstest.Config
	stream   jetstream.StreamConfig
	consumer jetstream.ConsumerConfig
}

func leaseOf(d time.Duration) setup { return setup{consumer: jetstream.ConsumerConfig{AckWait: d}} }

func start(t *testing.T, s setup) *fixture {
	t.Helper()
	server := natstest.Start(t, &s.server)
	f := startOn(t, server.URL(), s)
	f.server = server
	return f
}

func startOn(t *testing.T, url string, s setup) *fixture {
	t.Helper()
	f := dial(t, url)
	s.stream.Name, s.stream.Subjects, s.consumer.Durable = "S", []string{"s.>"}, "C"
	_, err := f.js.CreateStream(t.Context(), s.stream)
	require.NoError(t, err)
	f.consumer, err = f.js.CreateConsumer(t.Context(), "S", s.consumer)
	require.NoError(t, err)
	return f
}

func dial(t *testing.T, url string) *fixture {
	t.Helper()
	nc, err := reprise.Connect(t.Context(), url, &reprise.Config{
		Logger: silent, ConnectTimeout: patience, ReconnectDelay: func(int) time.Duration { return 20 * time.Millisecond },
	})
	require.NoError(t, err)
	t.Cleanup(func() { _ = nc.Close() })
	js, err := jetstream.New(nc, &jetstream.Config{Timeout: patience})
	require.NoError(t, err)
	return &fixture{t: t, url: url, nc: nc, js: js}
}

// peer is another connection to the same consumer, by url if that is not empty.
func (f *fixture) peer(url string) *fixture {
	f.t.Helper()
	p := dial(f.t, cmp.Or(url, f.url))
	var err error
	p.consumer, err = p.js.Consumer(f.t.Context(), "S", "C")
	require.NoError(f.t, err)
	return p
}

func (f *fixture) proxied() (*fixture, *testkit.Proxy) {
	proxy := testkit.NewProxy(f.t, f.url)
	return f.peer(proxy.URL()), proxy
}

func (f *fixture) publish(bodies ...string) {
	f.t.Helper()
	for _, body := range bodies {
		_, err := f.js.PublishAsync(f.t.Context(), "s.x", []byte(body), nil)
		require.NoError(f.t, err)
	}
	require.NoError(f.t, f.js.WaitPublished(f.t.Context()))
}

// numbered returns the bodies prefix1 to prefixN.
func numbered(prefix string, n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, prefix+strconv.Itoa(i+1))
	}
	return bodies
}

func (f *fixture) queue() *deadletter.Queue {
	f.t.Helper()
	q, err := deadletter.Open(f.t.Context(), f.js, "S", nil)
	require.NoError(f.t, err)
	return q
}

func (f *fixture) letters() (all []*deadletter.Letter) {
	f.t.Helper()
	for letter, err := range f.queue().List(f.t.Context(), nil) {
		require.NoError(f.t, err)
		all = append(all, letter)
	}
	return all
}

func (f *fixture) replayOne() {
	f.t.Helper()
	n, err := f.queue().Replay(f.t.Context(), nil, nil)
	require.NoError(f.t, err)
	require.Equal(f.t, 1, n)
}

func (f *fixture) stream(name string) *jetstream.StreamInfo {
	f.t.Helper()
	s, err := f.js.Stream(f.t.Context(), name)
	require.NoError(f.t, err)
	return s.CachedInfo()
}

func (f *fixture) info() *jetstream.ConsumerInfo {
	f.t.Helper()
	info, err := f.consumer.Info(f.t.Context())
	require.NoError(f.t, err)
	return info
}

func (f *fixture) await(what string, condition func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(tick) {
		require.True(f.t, time.Now().Before(deadline), "waited in vain for %s", what)
	}
}

// awaitBacklog wants two reads in a row, since the server confirms a publish before a consumer counts it.
func (f *fixture) awaitBacklog(want worker.Backlog) {
	f.t.Helper()
	var got worker.Backlog
	var err error
	var matched bool
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(2 * tick) {
		got, err = worker.ReadBacklog(f.t.Context(), f.consumer)
		again := matched
		if matched = err == nil && got == want; matched && again {
			return
		}
	}
	require.NoError(f.t, err)
	require.Equal(f.t, want, got)
}

func (f *fixture) awaitIdle() { f.t.Helper(); f.awaitBacklog(worker.Backlog{}) }

// record is a list that many goroutines add to.
type record[T any] struct {
	mu  sync.Mutex
	all []T
}

func (r *record[T]) add(v T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.all = append(r.all, v)
}

func (r *record[T]) list() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.all)
}

func (r *record[T]) len() int { return len(r.list()) }

type call struct {
	*jetstream.Msg
	at time.Time
}

// running is a worker at work, with a record of all that it did.
type running struct {
	*worker.Worker
	f        *fixture
	calls    record[call]
	results  resultLog
	problems record[worker.Problem]
	cancel   context.CancelFunc
	done     chan struct{}
	err      error
}

// run starts a worker, which the end of the test stops.
func (f *fixture) run(cfg worker.Config, h worker.Handler) *running {
	f.t.Helper()
	return f.launch(cfg, func(r *running, cfg worker.Config) (*worker.Worker, error) { return worker.New(r.recorded(h), cfg) })
}

func (r *running) recorded(h worker.Handler) worker.Handler {
	return func(ctx context.Context, m *jetstream.Msg) error {
		r.calls.add(call{m, time.Now()})
		r.results.update(m, func(a *loggedAttempt) { a.inHandler = true })
		defer r.results.update(m, func(a *loggedAttempt) { a.inHandler = false })
		return h(ctx, m)
	}
}

// launch is run for a worker of any kind.
func (f *fixture) launch(cfg worker.Config, newWorker func(*running, worker.Config) (*worker.Worker, error)) *running {
	f.t.Helper()
	r := &running{f: f, done: make(chan struct{})}
	cfg.Logger, cfg.OnProblem = cmp.Or(cfg.Logger, silent), r.problems.add
	cfg.Hooks = append([]worker.Hook{r.results.hook()}, cfg.Hooks...)
	var err error
	r.Worker, err = newWorker(r, cfg)
	require.NoError(f.t, err)
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(f.t.Context())
	go func() {
		defer close(r.done)
		r.err = r.Run(ctx, f.consumer)
	}()
	f.t.Cleanup(func() { <-r.done })
	return r
}

// wait returns the result of Run.
func (r *running) wait() error {
	r.f.t.Helper()
	select {
	case <-r.done:
	case <-time.After(patience):
		require.FailNow(r.f.t, "Run does not return")
	}
	return r.err
}

func (r *running) stop() {
	r.f.t.Helper()
	r.cancel()
	require.NoError(r.f.t, r.wait())
}

// await is for what only a worker that still runs can bring about.
func (r *running) await(what string, condition func() bool) {
	r.f.t.Helper()
	r.f.await(what, func() bool {
		ended := r.ended()
		met := condition()
		if ended && !met {
			require.FailNow(r.f.t, "Run has returned before "+what, "its result: %v", r.err)
		}
		return met
	})
}

func (r *running) ended() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *running) awaitCalls(n int) []call {
	r.f.t.Helper()
	r.f.await(strconv.Itoa(n)+" calls", func() bool { return r.calls.len() >= n })
	return r.calls.list()
}

func (r *running) awaitResults(n int) []worker.Result {
	r.f.t.Helper()
	r.f.await(strconv.Itoa(n)+" results", func() bool { return r.results.len() >= n })
	return r.results.list()
}

func (r *running) awaitProblem(kind worker.ProblemKind) (found worker.Problem) {
	r.f.t.Helper()
	r.await("the problem "+string(kind), func() bool {
		return slices.ContainsFunc(r.problems.list(), func(p worker.Problem) bool { found = p; return p.Kind == kind })
	})
	return found
}

func bodies(calls []call) (all []string) {
	for _, c := range calls {
		all = append(all, string(c.Data()))
	}
	return all
}

func outcomes(results []worker.Result) (all []worker.Outcome) {
	for _, r := range results {
		all = append(all, r.Outcome)
	}
	return all
}

func succeed(context.Context, *jetstream.Msg) error { return nil }

func fail(context.Context, *jetstream.Msg) error { return errBoom }

// failUntil succeeds from the given attempt on.
func failUntil(attempt uint64) worker.Handler {
	return func(_ context.Context, m *jetstream.Msg) error {
		if m.Metadata().NumDelivered < attempt {
			return errBoom
		}
		return nil
	}
}

// blockOn succeeds when gate is closed, and fails when its context ends first.
func blockOn(gate <-chan struct{}) worker.Handler {
	return func(ctx context.Context, _ *jetstream.Msg) error {
		select {
		case <-gate:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// putFunc makes a DeadLetterer of a function.
type putFunc func(context.Context, *jetstream.Msg, deadletter.Failure) error

func (put putFunc) Put(ctx context.Context, m *jetstream.Msg, f deadletter.Failure) error {
	return put(ctx, m, f)
}
