package worker_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func (f *workerEnv) publishOn(subject string, bodies ...string) {
	f.T.Helper()
	for _, body := range bodies {
		_, err := f.JS.Publish(f.T.Context(), subject, []byte(body), nil)
		require.NoError(f.T, err)
	}
}

// fetch takes n messages, as a client that is no worker.
func (f *workerEnv) fetch(n int) []*jetstream.Msg {
	f.T.Helper()
	return testkit.Fetch(f.T, f.consumer, n)
}

func (f *workerEnv) updateConsumer(change func(*jetstream.ConsumerConfig)) {
	f.T.Helper()
	cfg := f.info().Config
	change(&cfg)
	_, err := f.JS.UpdateConsumer(f.T.Context(), "S", cfg)
	require.NoError(f.T, err)
}

func (f *workerEnv) setMaxDeliver(n int) {
	f.T.Helper()
	f.updateConsumer(func(cfg *jetstream.ConsumerConfig) { cfg.MaxDeliver = n })
}

// swallow has the server divert a subject to the subscription that it returns. Requests
// then get no answer, or "no responders" once that is unsubscribed.
func (f *workerEnv) swallow(subject string) *reprise.Subscription {
	f.T.Helper()
	void, err := f.Conn.Subscribe("void.>", nil)
	require.NoError(f.T, err)
	require.NoError(f.T, f.Conn.Flush(f.T.Context()))
	f.mapSubject(subject, "void."+subject)
	return void
}

// restore undoes swallow. A reload that leaves a mapping out does not remove it.
func (f *workerEnv) restore(subject string) { f.T.Helper(); f.mapSubject(subject, subject) }

func (f *workerEnv) mapSubject(from, to string) {
	f.T.Helper()
	require.NoError(f.T, f.Server.Reload(f.T.Context(), fmt.Sprintf("mappings {%q: %q}", from, to)))
}

func (f *workerEnv) backlog() worker.Backlog {
	f.T.Helper()
	backlog, err := worker.ReadBacklog(f.T.Context(), f.consumer)
	require.NoError(f.T, err)
	return backlog
}

func (f *workerEnv) diagnose(cfg *worker.Config) []worker.Problem {
	f.T.Helper()
	problems, err := worker.Diagnose(f.T.Context(), f.consumer, cfg)
	require.NoError(f.T, err)
	return problems
}

func kinds(problems []worker.Problem) (all []worker.ProblemKind) {
	for _, p := range problems {
		all = append(all, p.Kind)
	}
	return all
}

// giveUp makes a dead letter of the one message that the consumer has, and leaves no worker running.
func (f *workerEnv) giveUp(priority jetstream.Priority) {
	f.T.Helper()
	w := f.run(worker.Config{MaxAttempts: 1, DeadLetter: f.queue(), Priority: priority}, fail)
	w.awaitResults(1)
	w.stop()
	require.Len(f.T, f.letters(), 1)
}

func (f *workerEnv) letterBodies() (all []string) {
	f.T.Helper()
	for _, letter := range f.letters() {
		all = append(all, string(letter.Data))
	}
	return all
}

// awaitPull returns once the worker, which is the consumer's only one, has finished its start.
func (r *running) awaitPull() {
	r.f.T.Helper()
	r.await("a pull", func() bool { return r.f.info().NumWaiting > 0 })
}

// infoRequest is the subject on which a worker reads its consumer's info. A worker that is
// paused, or that has a priority group, does so twice a second, and acts on each answer.
const infoRequest = "$JS.API.CONSUMER.INFO.S.C"

// awaitSent waits until n more messages whose subjects have a prefix have passed the proxy.
func (f *workerEnv) awaitSent(proxy *testkit.Proxy, n int, prefix string) {
	f.T.Helper()
	before := len(proxy.Frames())
	testkit.Await(f.T, fmt.Sprint(n, " messages on ", prefix), func() bool {
		return len(slices.DeleteFunc(proxy.Frames()[before:], func(frame testkit.Frame) bool { return !strings.HasPrefix(frame.Subject, prefix) })) >= n
	})
}

// awaitAcksApplied returns once a consumer has applied the acks that the server has read. It sends an
// ack of an unknown kind, which waits in the same queue, and which the consumer confirms and ignores.
func (f *workerEnv) awaitAcksApplied(stream, consumer string) {
	f.T.Helper()
	ctx, cancel := context.WithTimeout(f.T.Context(), patience)
	defer cancel()
	_, err := f.Conn.Request(ctx, "$JS.ACK."+stream+"."+consumer+".1.1.1.0.0", []byte("?"))
	require.NoError(f.T, err)
}

// callsBetween counts the calls that began in a span of time.
func (r *running) callsBetween(from, to time.Time) int {
	return len(slices.DeleteFunc(r.calls.list(), func(c call) bool { return c.at.Before(from) || !c.at.Before(to) }))
}

// padded returns the bodies prefix1 to prefixN, each filled up to a size.
func padded(prefix string, n, size int) []string {
	all := numbered(prefix, n)
	for i, body := range all {
		all[i] += strings.Repeat(" ", size-len(body))
	}
	return all
}

// gate holds handlers up, whatever becomes of their contexts, until it is opened or the test ends.
type gate struct {
	opened <-chan struct{}
	open   context.CancelFunc
}

func newGate(t *testing.T) gate {
	ctx, open := context.WithCancel(t.Context())
	return gate{ctx.Done(), open}
}

func (g gate) handle(context.Context, *jetstream.Msg) error { <-g.opened; return nil }

// script is a handler that goes by the start of a body, and by its own count of the calls:
//
//	"good" succeeds
//	"dead" fails for good at its first call
//	"day"  asks for a retry in a day
//	others ask for a retry after the delay at their first call
//
// Workers that share a script share its counts.
type script struct {
	delay time.Duration

	mu    sync.Mutex
	calls map[string][]time.Time
	done  map[string]bool
}

func newScript(delay time.Duration) *script {
	return &script{delay: delay, calls: map[string][]time.Time{}, done: map[string]bool{}}
}

func (s *script) handle(_ context.Context, m *jetstream.Msg) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	body := string(m.Data())
	s.calls[body] = append(s.calls[body], time.Now())
	switch first := len(s.calls[body]) == 1; {
	case strings.HasPrefix(body, "day"):
		return ack.RetryAfter(24*time.Hour, errBoom)
	case first && strings.HasPrefix(body, "dead"):
		return ack.Permanent(errBoom)
	case first && !strings.HasPrefix(body, "good"):
		return ack.RetryAfter(s.delay, errBoom)
	}
	s.done[body] = true
	return nil
}

func (s *script) successes() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.done)
}

// awaitSuccesses waits until n messages have succeeded, and checks that no retry was early.
func (r *running) awaitSuccesses(s *script, n int) {
	t := r.f.T
	t.Helper()
	r.f.awaitCount(n, "successes", func() int {
		ended, done := r.ended(), s.successes()
		if ended && done < n {
			t.Fatalf("Run has returned %v after %d of %d successes", r.err, done, n)
		}
		return done
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	early := map[string]time.Duration{}
	for body, calls := range s.calls {
		if len(calls) > 1 && (strings.HasPrefix(body, "day") || !strings.HasPrefix(body, "dead") && calls[1].Sub(calls[0]) < s.delay) {
			early[strings.TrimSpace(body)] = calls[1].Sub(calls[0])
		}
	}
	assert.Empty(t, early, "retries before their delay of %v", s.delay)
}

// parking is a config that parks every delay.
func parking() worker.Config { return worker.Config{ParkAfter: time.Millisecond} }
