package cli_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
)

// shop is an operator whose server has the stream ORDERS.
type shop struct {
	*operator
	js *jetstream.Client
}

func newShop(t *testing.T, cfg jetstream.StreamConfig) *shop {
	t.Helper()
	o := newOperator(t, "")
	s := &shop{o, o.client()}
	cfg.Name, cfg.Subjects = "ORDERS", []string{"orders.>"}
	_, err := s.js.CreateStream(t.Context(), cfg)
	require.NoError(t, err)
	return s
}

func (s *shop) consumer(cfg jetstream.ConsumerConfig) *jetstream.Consumer {
	s.t.Helper()
	c, err := s.js.CreateConsumer(s.t.Context(), "ORDERS", cfg)
	require.NoError(s.t, err)
	return c
}

func (s *shop) publish(subject string, bodies ...string) {
	s.t.Helper()
	for _, body := range bodies {
		_, err := s.js.Publish(s.t.Context(), subject, []byte(body), nil)
		require.NoError(s.t, err)
	}
}

func (s *shop) take(c *jetstream.Consumer) *jetstream.Msg {
	s.t.Helper()
	batch, err := c.Fetch(s.t.Context(), 1, &jetstream.FetchOptions{MaxWait: patience})
	require.NoError(s.t, err)
	require.Len(s.t, batch, 1)
	return batch[0]
}

func (s *shop) queue() *deadletter.Queue {
	s.t.Helper()
	queue, err := deadletter.Open(s.t.Context(), s.js, "ORDERS", nil)
	require.NoError(s.t, err)
	return queue
}

// bury publishes a message, and has the consumer give up on it.
func (s *shop) bury(c *jetstream.Consumer, m msg.Msg, reason string) {
	s.t.Helper()
	_, err := s.js.Publish(s.t.Context(), m.Subject, m.Data, &jetstream.PublishOptions{Header: m.Header})
	require.NoError(s.t, err)
	delivery := s.take(c)
	require.NoError(s.t, s.queue().Put(s.t.Context(), delivery, deadletter.Failure{Err: errors.New(reason), Attempts: 3}))
	require.NoError(s.t, delivery.TermConfirmed(s.t.Context(), ""))
}

// work runs a worker with a dead-letter queue for so many attempts, and returns their bodies.
func (s *shop) work(c *jetstream.Consumer, cfg worker.Config, attempts int, result error) (bodies []string) {
	s.t.Helper()
	ctx, stop := context.WithTimeout(s.t.Context(), patience)
	defer stop()
	var mu sync.Mutex
	cfg.DeadLetter, cfg.Logger = s.queue(), slog.New(slog.DiscardHandler)
	w, err := worker.New(func(_ context.Context, m *jetstream.Msg) error {
		mu.Lock()
		defer mu.Unlock()
		if bodies = append(bodies, string(m.Data())); len(bodies) == attempts {
			stop()
		}
		return result
	}, cfg)
	require.NoError(s.t, err)
	require.NoError(s.t, w.Run(ctx, c))
	require.Len(s.t, bodies, attempts)
	return bodies
}

// serve runs a worker until the test ends.
func (s *shop) serve(c *jetstream.Consumer, cfg worker.Config, handle worker.Handler) {
	cfg.Logger = slog.New(slog.DiscardHandler)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(s.t, must(worker.New(handle, cfg)).Run(s.t.Context(), c)) })
	s.t.Cleanup(running.Wait)
}

// tenant is the key of a message: the second token of its subject.
func tenant(m *jetstream.Msg) string { return strings.Split(m.Subject(), ".")[1] }

// until waits until the JSON that a command prints meets a condition, and returns it.
func until[T any](s *shop, met func(T) bool, args ...string) (value T) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		out := s.ok(append(args, "--json")...)
		if value = decode[T](s.t, out); met(value) {
			return value
		}
		require.True(s.t, time.Now().Before(deadline), "%v still prints %s", args, out)
	}
}

// shows waits until a command prints a row, since the server handles acks in its own time.
func (s *shop) shows(row string, args ...string) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		assert.Contains(t, words(s.run(args...).out), row)
	}, patience, 10*time.Millisecond)
}

// letters returns the bodies of the dead letters that match some flags.
func (s *shop) letters(flags ...string) (bodies []string) {
	s.t.Helper()
	for _, l := range decode[[]struct{ Data string }](s.t, s.ok(append([]string{"dlq", "list", "ORDERS", "--json"}, flags...)...)) {
		bodies = append(bodies, l.Data)
	}
	return bodies
}
