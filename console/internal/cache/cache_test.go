package cache_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/console/internal/cache"
	"github.com/reprise-go/reprise/internal/wait"
)

var usual = cache.Policy{Fresh: 2 * time.Second, Longest: time.Minute, Keys: 4}

// source answers each read with its number, after a time.
type source struct {
	*cache.Cache[string, int32]
	t             *testing.T
	reads, active atomic.Int32
	failing       atomic.Bool
}

func run(t *testing.T, p cache.Policy, takes time.Duration, test func(*testing.T, *source)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := &source{t: t}
		s.Cache = cache.New(t.Context(), func(work func()) { go work() }, p, func(ctx context.Context, _ string) (int32, error) {
			n := s.reads.Add(1)
			s.active.Add(1)
			defer s.active.Add(-1)
			if s.failing.Load() {
				return 0, errors.New("down")
			}
			return n, wait.Sleep(ctx, takes)
		})
		test(t, s)
	})
}

// page asks for the key "a" as a page does, which waits half a second at most.
func (s *source) page() cache.Reading[int32] {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Second/2)
	defer cancel()
	return s.Get(ctx, "a")
}

func TestCallersShareAReadUntilItIsOld(t *testing.T) {
	run(t, usual, time.Millisecond, func(t *testing.T, s *source) {
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() { assert.EqualValues(t, 1, s.page().Value) })
		}
		callers.Wait()
		time.Sleep(usual.Fresh - time.Millisecond)
		assert.EqualValues(t, 1, s.page().Value)
		time.Sleep(time.Millisecond)
		assert.EqualValues(t, 2, s.page().Value)
	})
}

func TestASlowReadArrivesAfterThePageAndIsSeldomRepeated(t *testing.T) {
	const takes = 3 * time.Second
	run(t, usual, takes, func(t *testing.T, s *source) {
		assert.Equal(t, cache.Reading[int32]{Pending: true}, s.page())
		time.Sleep(takes)
		for range 300 {
			began := time.Now()
			assert.NotZero(t, s.page().Value)
			assert.Zero(t, time.Since(began), "a page that has an older result does not wait")
			time.Sleep(time.Second)
		}
		assert.InDelta(t, 300/(9*takes.Seconds()), s.reads.Load(), 1.5)
	})
}

func TestAFailureKeepsTheLastValueAndIsTriedAgainSoon(t *testing.T) {
	run(t, usual, time.Millisecond, func(t *testing.T, s *source) {
		good := s.page()
		s.failing.Store(true)
		time.Sleep(usual.Fresh)
		bad := s.page()
		assert.EqualError(t, bad.Err, "down")
		assert.Equal(t, good.At, bad.At)
		assert.Equal(t, good.Value, bad.Value)

		s.failing.Store(false)
		assert.Error(t, s.page().Err)
		time.Sleep(time.Second)
		assert.NoError(t, s.page().Err)
	})
}

func TestAnExactResultIsNotServedLate(t *testing.T) {
	exact := cache.Policy{Fresh: usual.Fresh, Exact: true, Keys: 1}
	run(t, exact, time.Second, func(t *testing.T, s *source) {
		assert.EqualValues(t, 1, s.Get(t.Context(), "a").Value)
		time.Sleep(exact.Fresh)
		assert.Zero(t, s.Peek("a"))
		assert.Equal(t, cache.Reading[int32]{Pending: true}, s.page())

		s.failing.Store(true)
		time.Sleep(time.Second + exact.Fresh)
		assert.Error(t, s.page().Err)
		s.failing.Store(false)
		time.Sleep(time.Second)
		assert.Error(t, s.page().Err, "a failure stands until the next read has ended")
	})
}

func only(key string) func(string) bool { return func(other string) bool { return other == key } }

func TestAVerySlowResultServesNoLongerThanItsPolicyAllows(t *testing.T) {
	run(t, usual, time.Hour, func(t *testing.T, s *source) {
		s.Get(t.Context(), "a")
		time.Sleep(usual.Longest)
		assert.True(t, s.page().Pending)
	})
}

func TestExpireDropsAReadThatBeganBeforeIt(t *testing.T) {
	run(t, usual, 100*time.Millisecond, func(t *testing.T, s *source) {
		s.Start("a")
		time.Sleep(50 * time.Millisecond)
		s.Expire(only("a"))
		assert.EqualValues(t, 2, s.page().Value)
		s.Expire(only("a"))
		assert.EqualValues(t, 3, s.page().Value)
		s.Expire(only("b"))
		assert.EqualValues(t, 3, s.page().Value)
	})
}

func TestReadsAndKeysAreBounded(t *testing.T) {
	run(t, usual, time.Second, func(t *testing.T, s *source) {
		keys := []string{"a", "b", "c", "d", "e"}
		for _, key := range keys {
			s.Start(key)
			time.Sleep(time.Millisecond)
		}
		assert.EqualValues(t, usual.Keys, s.active.Load())
		time.Sleep(5 * time.Second)
		for i, key := range keys {
			assert.Equal(t, i == 0, s.Peek(key).At.IsZero(), key)
		}
	})
}

func TestAReadEndsOnceNobodyAsksForIt(t *testing.T) {
	run(t, usual, time.Hour, func(t *testing.T, s *source) {
		for range 60 {
			s.page()
			time.Sleep(2 * time.Second)
		}
		assert.EqualValues(t, 1, s.reads.Load())
		assert.EqualValues(t, 1, s.active.Load())
		time.Sleep(time.Minute)
		assert.Zero(t, s.active.Load())
	})
}
