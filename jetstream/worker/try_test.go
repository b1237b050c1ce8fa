package worker

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/jstest"
	"github.com/reprise-go/reprise/msg"
)

var silent = slog.New(slog.DiscardHandler)

func attemptAt(subject string, n uint64) jstest.Delivery {
	return jstest.Delivery{Subject: subject, Metadata: msg.Metadata{NumDelivered: n}}
}

func try(t *testing.T, w *Worker, deliveries ...jstest.Delivery) (results []Result, outcomes []Outcome) {
	t.Helper()
	msgs, _ := jstest.NewBatch(deliveries...)
	results = w.Try(t.Context(), msgs...)
	for _, r := range results {
		outcomes = append(outcomes, r.Outcome)
	}
	return results, outcomes
}

func TestMostSpecificRouteWinsInAnyOrder(t *testing.T) {
	var routes []Route
	for _, pattern := range []string{">", "*", "*.eu.new", "orders.>", "orders.*", "orders.*.new", "orders.eu.*", "orders.eu.>", "orders.eu.paid", "a*"} {
		routes = append(routes, Route{Subject: pattern, Handler: func(context.Context, *jetstream.Msg) error { return errors.New(pattern) }})
	}
	for range 20 {
		rand.Shuffle(len(routes), func(i, j int) { routes[i], routes[j] = routes[j], routes[i] })
		w, err := NewMux(routes, Config{})
		require.NoError(t, err)
		for subject, want := range map[string]string{
			"orders": "*", "orders.eu": "orders.*", "orders.eu.paid": "orders.eu.paid", "orders.eu.new": "orders.eu.*", "orders.us.new": "orders.*.new",
			"orders.us.paid": "orders.>", "orders.eu.new.1": "orders.eu.>", "refunds.eu.new": "*.eu.new", "refunds.eu": ">", "ab": "*", "a*": "a*",
		} {
			results, _ := try(t, w, attemptAt(subject, 1))
			assert.EqualError(t, results[0].Err, want, subject)
		}
	}
}

func TestRouteLimitsHoldForPanicsOutsideItsHandler(t *testing.T) {
	panics := func(Handler) Handler { return func(context.Context, *jetstream.Msg) error { panic("boom") } }
	routes := []Route{{Subject: "a", Handler: func(context.Context, *jetstream.Msg) error { return nil }, MaxAttempts: 2, Backoff: ack.Schedule{time.Minute}}}
	w, err := NewMux(routes, Config{MaxAttempts: 9, DeadLetter: new(deadletter.Queue), Middleware: []Middleware{panics}, Logger: silent})
	require.NoError(t, err)
	results, outcomes := try(t, w, attemptAt("a", 1), attemptAt("a", 2), attemptAt("b", 9))
	assert.Equal(t, []Outcome{Retried, DeadLettered, Snoozed}, outcomes)
	assert.Equal(t, time.Minute, results[0].Delay)
	assert.ErrorIs(t, results[2].Err, ErrNoRoute)
	assert.Zero(t, w.Stats())
}

func TestRouteHasItsOwnTimeoutOrNone(t *testing.T) {
	left := map[string]time.Duration{}
	h := func(ctx context.Context, m *jetstream.Msg) error {
		if deadline, bounded := ctx.Deadline(); bounded {
			left[m.Subject()] = time.Until(deadline).Round(time.Hour)
		}
		return nil
	}
	routes := []Route{{Subject: "usual", Handler: h}, {Subject: "longer", Handler: h, Timeout: 5 * time.Hour}, {Subject: "none", Handler: h, Timeout: -1}}
	w, err := NewMux(routes, Config{Timeout: time.Hour})
	require.NoError(t, err)
	try(t, w, attemptAt("usual", 1), attemptAt("longer", 1), attemptAt("none", 1))
	assert.Equal(t, map[string]time.Duration{"usual": time.Hour, "longer": 5 * time.Hour}, left)
}

func TestWhatRunsAgainAfterABatch(t *testing.T) {
	sink := func(_ context.Context, msgs []*jetstream.Msg) (results []error) {
		for _, m := range msgs {
			if m.Subject() == "panics" {
				panic("boom")
			}
			results = append(results, map[string]error{"fails": errors.New("no")}[m.Subject()])
			if settle := map[string]func() error{"acks": m.Ack, "naks": m.Nak}[m.Subject()]; settle != nil {
				_ = settle()
			}
		}
		return results
	}
	malformed := attemptAt("ok", 1)
	malformed.Header.Set("Reprise-Not-Before", "soon")
	ok, fails, panics := attemptAt("ok", 1), attemptAt("fails", 1), attemptAt("panics", 1)
	for name, tc := range map[string]struct {
		ordered bool
		batch   []jstest.Delivery
		want    []Outcome
	}{
		"a failure":                 {false, []jstest.Delivery{ok, fails, ok}, []Outcome{Acked, Retried, Acked}},
		"an ordered failure":        {true, []jstest.Delivery{ok, fails, ok, fails}, []Outcome{Acked, Parked, Snoozed, Snoozed}},
		"an ordered NAK":            {true, []jstest.Delivery{attemptAt("naks", 1), ok}, []Outcome{Settled, Snoozed}},
		"a failure before the call": {false, []jstest.Delivery{ok, malformed, fails}, []Outcome{Acked, DeadLettered, Retried}},
		"the same, ordered":         {true, []jstest.Delivery{ok, malformed, panics}, []Outcome{Acked, DeadLettered, Snoozed}},
		"a first panic":             {false, []jstest.Delivery{ok, panics}, []Outcome{Retried, Retried}},
		"a first panic, ordered":    {true, []jstest.Delivery{ok, panics}, []Outcome{Parked, Snoozed}},
		"a panic with a retry":      {false, []jstest.Delivery{attemptAt("acks", 1), attemptAt("ok", 3), panics}, []Outcome{Settled, Snoozed, Snoozed}},
		"a panic alone":             {false, []jstest.Delivery{attemptAt("panics", 3)}, []Outcome{DeadLettered}},
		"nothing":                   {false, nil, nil},
	} {
		w, err := NewBatch(sink, Batch{Size: 10}, Config{MaxAttempts: 3, DeadLetter: new(deadletter.Queue), PerKey: Limits{Ordered: tc.ordered}, Logger: silent})
		require.NoError(t, err)
		_, outcomes := try(t, w, tc.batch...)
		assert.Equal(t, tc.want, outcomes, name)
	}
}
