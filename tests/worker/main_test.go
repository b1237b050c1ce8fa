package worker_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const (
	patience = testkit.Patience
	tick     = 10 * time.Millisecond
	// moment is a short delay that a busy machine can still tell from none.
	moment = 250 * time.Millisecond
	// replaceTime outlasts the 100 ms in which, as a worker assumes, no consumer is deleted and made anew.
	// After that time without news of its consumer, a worker checks the consumer before it acks.
	replaceTime = moment
	// notice is the time that a worker has to learn of a change on the server. Nothing shows when it has.
	notice = time.Second
	// shortLease is an AckWait that a test can outlast, and that a busy machine can still renew.
	shortLease = time.Second
)

var (
	errBoom = errors.New("boom")
	retries = testkit.Retries{Stream: "S", Consumer: "C"}
)

func TestMain(m *testing.M) {
	if url := os.Getenv(doomedVariable); url != "" {
		doomedWorker(url)
	}
	runLedgerWorkerIfAsked()
	testkit.Main(m)
}

// workerEnv adds to the fixture a handle on the consumer "C" of the stream "S", and the helpers for workers.
type workerEnv struct {
	*testkit.Fixture
	consumer *jetstream.Consumer
}

// setup is what a test changes of the defaults.
type setup struct {
	server   natstest.Config
	stream   jetstream.StreamConfig
	consumer jetstream.ConsumerConfig
}

func leaseOf(d time.Duration) setup { return setup{consumer: jetstream.ConsumerConfig{AckWait: d}} }

func start(t *testing.T, s setup) *workerEnv {
	t.Helper()
	return s.create(testkit.Start(t, &s.server))
}

func startOn(t *testing.T, url string, s setup) *workerEnv {
	t.Helper()
	return s.create(testkit.Connect(t, url, nil, nil))
}

func (s setup) create(f *testkit.Fixture) *workerEnv {
	f.T.Helper()
	f.CreateStream(s.stream)
	return &workerEnv{f, f.CreateConsumer(s.consumer)}
}

// dial connects, and opens no consumer.
func dial(t *testing.T, url string) *workerEnv {
	t.Helper()
	return &workerEnv{Fixture: testkit.Connect(t, url, nil, nil)}
}

// open gives a fixture a handle of its own on the consumer.
func open(f *testkit.Fixture) *workerEnv {
	f.T.Helper()
	return &workerEnv{f, f.OpenConsumer()}
}

// peer is another connection to the same consumer, by url if that is not empty.
func (f *workerEnv) peer(url string) *workerEnv {
	f.T.Helper()
	return open(testkit.Connect(f.T, cmp.Or(url, f.URL), nil, nil))
}

func (f *workerEnv) proxied() (*workerEnv, *testkit.Proxy) {
	proxy := testkit.NewProxy(f.T, f.URL)
	return f.peer(proxy.URL()), proxy
}

func (f *workerEnv) publish(bodies ...string) {
	f.T.Helper()
	f.Publish("s.x", bodies...)
}

// numbered returns the bodies prefix1 to prefixN.
func numbered(prefix string, n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, prefix+strconv.Itoa(i+1))
	}
	return bodies
}

func (f *workerEnv) queue() *deadletter.Queue {
	f.T.Helper()
	q, err := deadletter.Open(f.T.Context(), f.JS, "S", nil)
	require.NoError(f.T, err)
	return q
}

func (f *workerEnv) letters() (all []*deadletter.Letter) {
	f.T.Helper()
	for letter, err := range f.queue().List(f.T.Context(), nil) {
		require.NoError(f.T, err)
		all = append(all, letter)
	}
	return all
}

func (f *workerEnv) replayOne() {
	f.T.Helper()
	n, err := f.queue().Replay(f.T.Context(), nil, nil)
	require.NoError(f.T, err)
	require.Equal(f.T, 1, n)
}

func (f *workerEnv) info() *jetstream.ConsumerInfo {
	f.T.Helper()
	info, err := f.consumer.Info(f.T.Context())
	require.NoError(f.T, err)
	return info
}

// awaitCount waits until a count that only grows has reached n. Each step has the
// whole of the test's patience, since a busy machine can need long for all of them.
func (f *workerEnv) awaitCount(n int, what string, count func() int) {
	f.T.Helper()
	for reached := count(); reached < n; {
		testkit.Await(f.T, fmt.Sprint(n, " ", what), func() error {
			before := reached
			if reached = count(); reached == before {
				return fmt.Errorf("there are %d", reached)
			}
			return nil
		})
	}
}

// awaitBacklog is patient for as long as the backlog gets closer to what is wanted.
func (f *workerEnv) awaitBacklog(want worker.Backlog) {
	f.T.Helper()
	apart := func(a, b uint64) uint64 { return max(a, b) - min(a, b) }
	for closest, reached := uint64(math.MaxUint64), false; !reached; {
		testkit.Await(f.T, "the backlog", func() error {
			got, err := worker.ReadBacklog(f.T.Context(), f.consumer)
			if err == nil && got == want {
				// The server confirms a publish before a consumer counts it, and no event tells when it has.
				time.Sleep(2 * tick)
				got, err = worker.ReadBacklog(f.T.Context(), f.consumer)
			}
			if err != nil {
				return err
			}
			distance := apart(got.Undelivered, want.Undelivered) + apart(got.Total(), want.Total())
			if reached = got == want; distance < closest {
				closest = distance
				return nil
			}
			return testkit.Equal(want, got)
		})
	}
}

func (f *workerEnv) awaitIdle() { f.T.Helper(); f.awaitBacklog(worker.Backlog{}) }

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
	f        *workerEnv
	calls    record[call]
	results  resultLog
	problems record[worker.Problem]
	cancel   context.CancelFunc
	done     chan struct{}
	err      error
}

// run starts a worker, which the end of the test stops.
func (f *workerEnv) run(cfg worker.Config, h worker.Handler) *running {
	f.T.Helper()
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
func (f *workerEnv) launch(cfg worker.Config, newWorker func(*running, worker.Config) (*worker.Worker, error)) *running {
	f.T.Helper()
	r := &running{f: f, done: make(chan struct{})}
	cfg.Logger, cfg.OnProblem = cmp.Or(cfg.Logger, testkit.Silent), r.problems.add
	cfg.Hooks = append([]worker.Hook{r.results.hook()}, cfg.Hooks...)
	var err error
	r.Worker, err = newWorker(r, cfg)
	require.NoError(f.T, err)
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(f.T.Context())
	go func() {
		defer close(r.done)
		r.err = r.Run(ctx, f.consumer)
	}()
	f.T.Cleanup(func() { <-r.done })
	return r
}

// wait returns the result of Run.
func (r *running) wait() error {
	r.f.T.Helper()
	testkit.Await(r.f.T, "Run to return", r.ended)
	return r.err
}

func (r *running) stop() {
	r.f.T.Helper()
	r.cancel()
	require.NoError(r.f.T, r.wait())
}

// beginStop returns once the worker starts no more handlers. Those that run keep Run from returning.
func (r *running) beginStop() {
	r.f.T.Helper()
	r.cancel()
	testkit.Await(r.f.T, "the stop to begin", func() bool { return errors.Is(r.Health(), worker.ErrNotRunning) })
	r.f.CatchUp()
}

// await is for what only a worker that still runs can bring about.
func (r *running) await(what string, condition func() bool) {
	r.f.T.Helper()
	testkit.Await(r.f.T, what, func() bool {
		ended := r.ended()
		met := condition()
		if ended && !met {
			require.FailNow(r.f.T, "Run has returned before "+what, "its result: %v", r.err)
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
	r.f.T.Helper()
	r.f.awaitCount(n, "calls", r.calls.len)
	return r.calls.list()
}

func (r *running) awaitResults(n int) []worker.Result {
	r.f.T.Helper()
	r.f.awaitCount(n, "results", r.results.len)
	return r.results.list()
}

func (r *running) awaitProblem(kind worker.ProblemKind) (found worker.Problem) {
	r.f.T.Helper()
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

// workFor stands for the work of a handler that takes a certain time.
func workFor(d time.Duration) { time.Sleep(d) }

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
