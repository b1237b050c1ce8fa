package ack_test

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-go/reprise/ack"
)

func TestPolicies(t *testing.T) {
	t.Parallel()
	const s, h, most = time.Second, time.Hour, time.Duration(math.MaxInt64)
	attempts := [...]int{math.MinInt, 0, 1, 2, 3, 100, math.MaxInt}
	for _, c := range []struct {
		policy ack.Policy
		want   [len(attempts)]time.Duration
	}{
		{ack.Schedule{}, [...]time.Duration{0, 0, 0, 0, 0, 0, 0}},
		{ack.Schedule{s, -s, h}, [...]time.Duration{s, s, s, 0, h, h, h}},
		{ack.Exponential{}, [...]time.Duration{s, s, s, 2 * s, 4 * s, h, h}},
		{ack.Exponential{Base: 2 * h}, [...]time.Duration{2 * h, 2 * h, 2 * h, 2 * h, 2 * h, 2 * h, 2 * h}},
		{ack.Exponential{Base: h, Max: s}, [...]time.Duration{s, s, s, s, s, s, s}},
		{ack.Exponential{Base: 2 * s, Factor: 3, Max: 10 * s}, [...]time.Duration{2 * s, 2 * s, 2 * s, 6 * s, 10 * s, 10 * s, 10 * s}},
		{ack.Exponential{Max: most}, [...]time.Duration{s, s, s, 2 * s, 4 * s, most, most}},
		{ack.Exponential{Factor: 0.5, Jitter: -1}, [...]time.Duration{s, s, s, s, s, s, s}},
		{ack.Exponential{Factor: math.Inf(1)}, [...]time.Duration{s, s, s, h, h, h, h}},
		{ack.Exponential{Factor: math.NaN(), Jitter: math.NaN()}, [...]time.Duration{s, s, s, 2 * s, 4 * s, h, h}},
	} {
		for i, n := range attempts {
			assert.Equal(t, c.want[i], c.policy.Delay(ack.Attempt{N: n}), "%+v at attempt %d", c.policy, n)
		}
	}
}

func TestExponentialSaturatesForAnyAttempt(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		steady := ack.Exponential{
			Base:   time.Duration(rapid.Int64().Draw(t, "base")),
			Max:    time.Duration(rapid.Int64Min(1).Draw(t, "max")),
			Factor: rapid.Float64().Draw(t, "factor"),
		}
		n := rapid.Int().Draw(t, "attempt")
		delay := steady.Delay(ack.Attempt{N: n})
		later := steady.Delay(ack.Attempt{N: rapid.IntMin(n).Draw(t, "later attempt")})
		require.Positive(t, delay)
		require.LessOrEqual(t, delay, later)
		require.LessOrEqual(t, later, steady.Max)

		jittered := steady
		jittered.Jitter = rapid.Float64().Draw(t, "jitter")
		got := jittered.Delay(ack.Attempt{N: n})
		require.Positive(t, got, "jitter never makes a retry immediate")
		require.LessOrEqual(t, got, delay)
		require.LessOrEqual(t, float64(delay-got), float64(delay)*max(jittered.Jitter, 0))
	})
}

func TestDefaultPolicySpreadsItsDelays(t *testing.T) {
	t.Parallel()
	shortest, longest := time.Duration(math.MaxInt64), time.Duration(0)
	for range 1000 {
		_, delay := ack.Decide(nil, ack.Attempt{N: 1, Err: assert.AnError})
		shortest, longest = min(shortest, delay), max(longest, delay)
	}
	assert.GreaterOrEqual(t, shortest, 800*time.Millisecond)
	assert.LessOrEqual(t, longest, time.Second)
	assert.Greater(t, longest-shortest, 150*time.Millisecond)
}

func TestDecide(t *testing.T) {
	t.Parallel()
	cause := errors.New("cause")
	wrap := func(err error) error { return fmt.Errorf("wrapped: %w", err) }
	policy := ack.PolicyFunc(func(a ack.Attempt) time.Duration { return time.Duration(a.N) * time.Second })
	for name, c := range map[string]struct {
		n     int
		err   error
		kind  ack.Kind
		delay time.Duration
	}{
		"success":               {3, nil, ack.Ack, 0},
		"failure":               {3, cause, ack.Nak, 3 * time.Second},
		"negative policy":       {-3, cause, ack.Nak, 0},
		"permanent":             {3, wrap(ack.Permanent(cause)), ack.Term, 0},
		"permanent nil":         {3, ack.Permanent(nil), ack.Term, 0},
		"retry after":           {3, wrap(ack.RetryAfter(time.Hour, cause)), ack.Nak, time.Hour},
		"retry after nil":       {3, ack.RetryAfter(time.Hour, nil), ack.Nak, time.Hour},
		"retry after negative":  {3, ack.RetryAfter(-1, cause), ack.Nak, 0},
		"outer retry after":     {3, ack.RetryAfter(1, ack.RetryAfter(2, cause)), ack.Nak, 1},
		"permanent under retry": {3, ack.RetryAfter(1, ack.Permanent(cause)), ack.Term, 0},
		"permanent in a join":   {3, errors.Join(cause, ack.Permanent(cause)), ack.Term, 0},
	} {
		kind, delay := ack.Decide(policy, ack.Attempt{N: c.n, Err: c.err})
		assert.Equal(t, c.kind, kind, name)
		assert.Equal(t, c.delay, delay, name)
	}
	for _, marked := range []error{ack.Permanent(cause), ack.RetryAfter(1, cause)} {
		assert.ErrorIs(t, marked, cause)
		assert.EqualError(t, marked, "cause")
	}
}

func TestSnoozeIsADelayedNakThatAWorkerCanTell(t *testing.T) {
	reason := errors.New("slow down")
	snooze := fmt.Errorf("wrapped: %w", ack.Snooze(time.Second, reason))
	kind, delay := ack.Decide(ack.Schedule{time.Hour}, ack.Attempt{N: 1, Err: snooze})
	assert.Equal(t, ack.Nak, kind)
	assert.Equal(t, time.Second, delay)
	assert.ErrorIs(t, snooze, reason)
	assert.EqualError(t, ack.Snooze(time.Second, nil), "snoozed for 1s")

	assert.True(t, ack.IsSnooze(snooze))
	assert.True(t, ack.IsSnooze(ack.Snooze(-1, ack.RetryAfter(time.Second, nil))))
	for _, other := range []error{nil, reason, ack.RetryAfter(time.Second, snooze), ack.Permanent(snooze), ack.Snooze(0, ack.Permanent(nil))} {
		assert.False(t, ack.IsSnooze(other), other)
	}
}
