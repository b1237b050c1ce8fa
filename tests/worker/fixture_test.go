package worker_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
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
)

// via is the fixture's connection with other JetStream settings.
func (f *fixture) via(cfg jetstream.Config) *fixture {
	f.t.Helper()
	other := *f
	var err error
	other.js, err = jetstream.New(f.nc, &cfg)
	require.NoError(f.t, err)
	return &other
}

// open gives the fixture a handle of its own on the consumer.
func (f *fixture) open() *fixture {
	f.t.Helper()
	var err error
	f.consumer, err = f.js.Consumer(f.t.Context(), "S", "C")
	require.NoError(f.t, err)
	return f
}

func (f *fixture) publishOn(subject string, bodies ...string) {
	f.t.Helper()
	for _, body := range bodies {
		_, err := f.js.Publish(f.t.Context(), subject, []byte(body), nil)
		require.NoError(f.t, err)
	}
}

// fetch takes n messages, as a client that is no worker.
func (f *fixture) fetch(n int) []*jetstream.Msg {
	f.t.Helper()
	batch, err := f.consumer.Fetch(f.t.Context(), n, &jetstream.FetchOptions{MaxWait: patience})
	require.NoError(f.t, err)
	require.Len(f.t, batch, n)
	return batch
}

func (f *fixture) updateStream(name string, change func(*jetstream.StreamConfig)) {
	f.t.Helper()
	cfg := f.stream(name).Config
	change(&cfg)
	_, err := f.js.UpdateStream(f.t.Context(), cfg)
	require.NoError(f.t, err)
}

func (f *fixture) updateConsumer(change func(*jetstream.ConsumerConfig)) {
	f.t.Helper()
	cfg := f.info().Config
	change(&cfg)
	_, err := f.js.UpdateConsumer(f.t.Context(), "S", cfg)
	require.NoError(f.t, err)
}

func (f *fixture) setMaxDeliver(n int) {
	f.t.Helper()
	f.updateConsumer(func(cfg *jetstream.ConsumerConfig) { cfg.MaxDeliver = n })
}

// swallow has the server divert a subject to the subscription that it returns. Requests
// then get no answer, or "no responders" once that is unsubscribed.
func (f *fixture) swallow(subject string) *reprise.Subscription {
	f.t.Helper()
	void, err := f.nc.Subscribe("void.>", nil)
	require.NoError(f.t, err)
	require.NoError(f.t, f.nc.Flush(f.t.Context()))
	f.mapSubject(subject, "void."+subject)
	return void
}

// restore undoes swallow. A reload that leaves a mapping out does not remove it.
func (f *fixture) restore(subject string) { f.t.Helper(); f.mapSubject(subject, subject) }

func (f *fixture) mapSubject(from, to string) {
	f.t.Helper()
	require.NoError(f.t, f.server.Reload(f.t.Context(), fmt.Sprintf("mappings {%q: %q}", from, to)))
}

func (f *fixture) backlog() worker.Backlog {
	f.t.Helper()
	backlog, err := worker.ReadBacklog(f.t.Context(), f.consumer)
	require.NoError(f.t, err)
	return backlog
}

func (f *fixture) diagnose(cfg *worker.Config) []worker.Problem {
	f.t.Helper()
	problems, err := worker.Diagnose(f.t.Context(), f.consumer, cfg)
	require.NoError(f.t, err)
	return problems
}

func kinds(problems []worker.Problem) (all []worker.ProblemKind) {
	for _, p := range problems {
		all = append(all, p.Kind)
	}
	return all
}

// giveUp makes a dead letter of the one message that the consumer has, and leaves no worker running.
func (f *fixture) giveUp(priority jetstream.Priority) {
	f.t.Helper()
	w := f.run(worker.Config{MaxAttempts: 1, DeadLetter: f.queue(), Priority: priority}, fail)
	w.awaitResults(1)
	w.stop()
	require.Len(f.t, f.letters(), 1)
}

func (f *fixture) letterBodies() (all []string) {
	f.t.Helper()
	for _, letter := range f.letters() {
		all = append(all, string(letter.Data))
	}
	return all
}

// awaitPull returns once the worker, which is the consumer's only one, has finished its start.
func (r *running) awaitPull() {
	r.f.t.Helper()
	r.await("a pull", func() bool { return r.f.info().NumWaiting > 0 })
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
	t := r.f.t
	t.Helper()
	defer func() {
		if s.successes() < n {
			t.Logf("%d of %d messages have succeeded", s.successes(), n)
		}
	}()
	r.await(strconv.Itoa(n)+" successes", func() bool { return s.successes() >= n })
	s.mu.Lock()
	defer s.mu.Unlock()
	early := 0
	for body, calls := range s.calls {
		if len(calls) > 1 && (strings.HasPrefix(body, "day") || !strings.HasPrefix(body, "dead") && calls[1].Sub(calls[0]) < s.delay) {
			early++
		}
	}
	assert.Zero(t, early, "retries before their time")
}

// parking is a config that parks every delay.
func parking() worker.Config { return worker.Config{ParkAfter: time.Millisecond} }
