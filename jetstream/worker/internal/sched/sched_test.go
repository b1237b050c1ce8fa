package sched

import (
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/clock"
)

const now clock.Instant = 1

var storing = Control{CanStore: true, Lease: 4 * time.Second}

func arrive(s *Scheduler[string], source Source, size int, names ...string) {
	for _, name := range names {
		s.Arrived(name, Arrival{Source: source, Size: size, RenewBy: clock.Never}, now)
	}
}

func start(t *testing.T, s *Scheduler[string]) Job[string] {
	t.Helper()
	j, started := s.Start(now)
	require.True(t, started)
	return j
}

func names(jobs []Job[string]) (all []string) {
	for _, j := range jobs {
		all = append(all, j.Msg)
	}
	return all
}

func TestSourcesTakeTurns(t *testing.T) {
	s := New[string](Config{Slots: 1}, storing, now)
	arrive(s, Consumer, 1, "a", "b", "c")
	arrive(s, Due, 1, "x", "y")
	var order string
	for range 5 {
		j := start(t, s)
		order += j.Msg
		s.Unfinished(j, now)
	}
	assert.Equal(t, "axbyc", order)
}

func TestARetryThatMustWaitHoldsUpNoOtherJob(t *testing.T) {
	s := New[string](Config{Slots: 1}, Control{Standby: true}, now)
	arrive(s, Due, 1, "x")
	arrive(s, Consumer, 1, "a", "b")
	s.Unfinished(start(t, s), now)
	assert.Equal(t, "b", start(t, s).Msg)
}

func TestPullsFollowTheFreeSlots(t *testing.T) {
	s := New[string](Config{Slots: 3}, storing, now)
	assert.Equal(t, 3, s.Wanted(Consumer, now))
	arrive(s, Consumer, 1, "a", "b", "c")
	a, _, _ := start(t, s), start(t, s), start(t, s)
	assert.Zero(t, s.Wanted(Consumer, now))
	s.LeftSlot(a, now)
	assert.Equal(t, 1, s.Wanted(Consumer, now))

	assert.Equal(t, maxPull, New[string](Config{Slots: math.MaxInt, Prefetch: math.MaxInt}, storing, now).Wanted(Consumer, now))
}

func TestPrefetchIsToppedUpFromHalfAndBoundedInBytes(t *testing.T) {
	s := New[string](Config{Slots: 1, Prefetch: 4}, storing, now)
	assert.Equal(t, 4, s.Wanted(Consumer, now))
	arrive(s, Consumer, 1, "a", "b", "c", "d")
	s.Unfinished(start(t, s), now)
	assert.Zero(t, s.Wanted(Consumer, now))
	start(t, s)
	assert.Equal(t, 2, s.Wanted(Consumer, now))
	arrive(s, Consumer, maxQueuedBytes, "large")
	assert.Zero(t, s.Wanted(Consumer, now))
}

func TestNothingStartsWhileTooMuchIsBeingSettled(t *testing.T) {
	for size, jobs := range map[int]int{maxSettlingBytes: 1, 1: maxSettling} {
		s := New[string](Config{Slots: 1}, storing, now)
		var last Job[string]
		for i := range jobs {
			arrive(s, Consumer, size, strconv.Itoa(i))
			last = start(t, s)
			s.LeftSlot(last, now)
		}
		arrive(s, Consumer, size, "next")
		assert.False(t, s.CanStart(now), "%d jobs", jobs)
		s.Unfinished(last, now)
		assert.True(t, s.CanStart(now), "%d jobs", jobs)
	}
}

func TestAGuessedPrefetchGoesBackByTheWayThatCostsLeast(t *testing.T) {
	for name, row := range map[string]struct {
		cfg               Config
		limited, canStore bool
		store, nak        []string
	}{
		"stored":             {limited: true, canStore: true, store: []string{"b", "c"}},
		"NAKed":              {nak: []string{"b", "c"}},
		"kept":               {limited: true},
		"that was asked for": {cfg: Config{Prefetch: 8}, canStore: true},
	} {
		row.cfg.Slots = 1
		s := New[string](row.cfg, Control{CanStore: row.canStore, AttemptsLimited: row.limited, Lease: 4 * time.Second}, now)
		s.SetPrefetch(Consumer, 8)
		s.Wanted(Consumer, now)
		arrive(s, Consumer, 1, "a", "b", "c")
		start(t, s)

		var p Plan[string]
		s.Tick(now.Add(time.Second-1), &p)
		assert.Zero(t, p, name)
		s.Tick(min(s.Deadline(now), now.Add(time.Hour)), &p)
		assert.Equal(t, row.store, names(p.Store), name)
		assert.Equal(t, row.nak, names(p.Nak), name)
		assert.Equal(t, row.cfg.Prefetch == 0, s.Wanted(Consumer, now) == 0, "%s: the prefetch ends", name)
	}
}

func TestJobsOfAWorkerThatHasLostItsPinGoToTheNext(t *testing.T) {
	s := New[string](Config{Slots: 1, Prefetch: 8}, storing, now)
	arrive(s, Consumer, 1, "a")
	arrive(s, Due, 1, "x")
	s.ControlRead(Control{Standby: true, Displaced: true, CanStore: true}, now+1)
	require.LessOrEqual(t, s.Deadline(now+1), now+1)
	var p Plan[string]
	s.Tick(now+1, &p)
	assert.Equal(t, []string{"a", "x"}, names(p.Store))
}

func TestAPauseEndsByItself(t *testing.T) {
	end := now.Add(time.Minute)
	s := New[string](Config{Slots: 1}, Control{PausedUntil: end}, now)
	assert.Equal(t, []int{1, 0}, []int{s.Wanted(Consumer, now), s.Wanted(Due, now)})
	require.Equal(t, end, s.Deadline(now.Add(time.Second)))
	s.Tick(end, new(Plan[string]))
	assert.Equal(t, 1, s.Wanted(Due, end))
}

func TestAShorterLeaseIsLookedAtAtOnce(t *testing.T) {
	s := New[string](Config{Slots: 1}, storing, now)
	arrive(s, Consumer, 1, "a")
	s.ControlRead(Control{CanStore: true, Lease: time.Second}, now)
	var p Plan[string]
	s.Tick(now, &p)
	assert.Equal(t, []string{"a"}, names(p.Renew))
}

func TestAPrefetchThatCannotGoBackLeavesRoomForOtherWorkers(t *testing.T) {
	s := New[string](Config{Slots: 1}, Control{AttemptsLimited: true, MaxAckPending: 1000}, now)
	s.SetPrefetch(Consumer, 8000)
	assert.Equal(t, 250, s.Wanted(Consumer, now))
}

func TestAPauseIsNoReasonToHandBackAPrefetch(t *testing.T) {
	s := New[string](Config{Slots: 1}, storing, now)
	arrive(s, Consumer, 1, "a", "b", "c")
	paused := storing
	paused.PausedUntil = now.Add(time.Hour)
	s.ControlRead(paused, now)
	var p Plan[string]
	s.Tick(now.Add(time.Minute), &p)
	assert.Zero(t, p)
}

func TestAStandbyGivesUpARetryThatItCannotStore(t *testing.T) {
	s := New[string](Config{Slots: 1}, Control{Standby: true, AttemptsLimited: true}, now)
	arrive(s, Due, 1, "x")
	var p Plan[string]
	s.Tick(now, &p)
	assert.Equal(t, []string{"x"}, names(p.Nak))
}
