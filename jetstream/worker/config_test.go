package worker

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/jstest"
	"github.com/reprise-go/reprise/msg"
)

func TestBadInputIsExplained(t *testing.T) {
	handler := func(context.Context, *jetstream.Msg) error { return nil }
	for _, tc := range []struct {
		cfg  Config
		want string
	}{
		{Config{Concurrency: -1}, "negative"},
		{Config{ParkAfter: -1}, "negative"},
		{Config{MaxAttempts: 3}, "DropExhausted"},
		{Config{MaxAge: time.Hour}, "DropExhausted"},
		{Config{DeadLetter: (*deadletter.Queue)(nil)}, "nil pointer"},
		{Config{DeadLetter: new(deadletter.Queue), DropExhausted: true}, "not both"},
		{Config{PerKey: Limits{Concurrency: -1}}, "PerKey.Concurrency"},
		{Config{PerKey: Limits{Rate: 1, Burst: -1}}, "PerKey.Burst must not be negative"},
		{Config{PerKey: Limits{Rate: -1}}, "PerKey.Rate"},
		{Config{PerKey: Limits{Rate: math.NaN()}}, "PerKey.Rate"},
		{Config{PerKey: Limits{Rate: math.Inf(1)}}, "0 for no limit"},
		{Config{PerKey: Limits{Rate: 1e-12}}, "century"},
		{Config{PerKey: Limits{Rate: 1e-3, Burst: math.MaxInt32}}, "century"},
		{Config{PerKey: Limits{Burst: 5}}, "needs a PerKey.Rate"},
		{Config{PerKey: Limits{Breaker: &Breaker{Failures: -1}}}, "Failures"},
		{Config{PerKey: Limits{Ordered: true, Concurrency: 2}}, "one message of a key at a time"},
		{Config{PerKey: Limits{Shared: true}}, "nothing to share"},
		{Config{Middleware: []Middleware{nil}}, "Middleware is nil"},
		{Config{Middleware: []Middleware{func(Handler) Handler { return nil }}}, "handler is nil"},
	} {
		_, err := New(handler, tc.cfg)
		assert.ErrorIs(t, err, jetstream.ErrInvalidConfig)
		assert.ErrorContains(t, err, tc.want)
	}
	_, err := New(nil, Config{})
	assert.ErrorContains(t, err, "handler is nil")

	w, err := New(handler, Config{})
	require.NoError(t, err)
	assert.ErrorContains(t, w.Run(t.Context(), nil), "consumer is nil")
}

func TestBadBatchesAndRoutesAreExplained(t *testing.T) {
	h := func(context.Context, *jetstream.Msg) error { return nil }
	sink := func(context.Context, []*jetstream.Msg) []error { return nil }
	failure := func(_ *Worker, err error) error { return err }
	for want, err := range map[string]error{
		"worker: the handler is nil":          failure(NewBatch(nil, Batch{Size: 1}, Config{})),
		"Batch.Size is 0":                     failure(NewBatch(sink, Batch{}, Config{})),
		"must be from 1 to 65536":             failure(NewBatch(sink, Batch{Size: 65537}, Config{})),
		"Batch.Wait must not be negative":     failure(NewBatch(sink, Batch{Size: 1, Wait: -1}, Config{})),
		"wrap the BatchHandler yourself":      failure(NewBatch(sink, Batch{Size: 1}, Config{Middleware: []Middleware{func(h Handler) Handler { return h }}})),
		"worker: MaxAttempts and MaxAge need": failure(NewBatch(sink, Batch{Size: 1}, Config{MaxAttempts: 1})),
		"a mux needs a route":                 failure(NewMux(nil, Config{})),
		"must not be negative":                failure(NewMux([]Route{{Subject: "a", Handler: h}}, Config{Timeout: -1})),
		`">" must be the last token`:          failure(NewMux([]Route{{Subject: ">.a", Handler: h}}, Config{})),
		`the route "a": the handler is nil`:   failure(NewMux([]Route{{Subject: "a"}}, Config{})),
		`the route "a": MaxAttempts and`:      failure(NewMux([]Route{{Subject: "a", Handler: h, MaxAttempts: 3}}, Config{})),
		"another route has the same subject":  failure(NewMux([]Route{{Subject: "a.*", Handler: h}, {Subject: "a.*", Handler: h}}, Config{})),
	} {
		assert.ErrorIs(t, err, jetstream.ErrInvalidConfig, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestNewLeavesTheCallersBreakerAlone(t *testing.T) {
	var breaker Breaker
	w, err := New(func(context.Context, *jetstream.Msg) error { return nil }, Config{PerKey: Limits{Breaker: &breaker}})
	require.NoError(t, err)
	assert.Zero(t, breaker)
	assert.Equal(t, 5, w.keys().Failures)
}

func TestKeyFunctions(t *testing.T) {
	var header msg.Header
	header.Add("Tenant", "acme")
	header.Add("Tenant", "other")
	m, _ := jstest.NewMsg(jstest.Delivery{Subject: "hooks.eu.acme", Header: header})
	for index, want := range map[int]string{0: "hooks", 2: "acme", 3: "", -1: "acme", -3: "hooks", -4: "", math.MinInt: "", math.MaxInt: ""} {
		assert.Equal(t, want, KeyFromToken(index)(m), index)
	}
	assert.Equal(t, "acme", KeyFromHeader("Tenant")(m))
	assert.Empty(t, KeyFromHeader("Account")(m))
}
