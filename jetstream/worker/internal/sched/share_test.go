package sched

import (
	"strconv"
	"testing"
	"time"
	"unique"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
)

// sharing is a scheduler whose store operations all succeed at once, with no other worker.
type sharing struct {
	*Scheduler[string]
	now    clock.Instant
	states map[string]*limit.Shared
	grants []limit.Grant
}

func newSharing(slots int, rules limit.Rules) *sharing {
	cfg := Config{Slots: slots, Keys: Keys{Distinct: true, Shared: true, Rules: rules}}
	return &sharing{Scheduler: New[string](cfg, Control{Lease: time.Minute}, 1), now: 1, states: map[string]*limit.Shared{}}
}

func (s *sharing) shelve(key string, n int) {
	for sequence := range uint64(n) {
		s.Adopt(Ref{Queue: unique.Make(Queue{Key: key}), ID: ID{Sequence: sequence}}, s.now)
	}
}

func (s *sharing) doStoreOps() {
	for c, found := s.NextStoreOp(s.now); found; c, found = s.NextStoreOp(s.now) {
		s.do(c)
	}
}

func (s *sharing) do(c StoreOp[string]) {
	if s.StoreOpEnded(c.Kind); c.Kind == Read {
		s.ReadBack(c.Job, c.Ref.Queue.Value().Key, 1, s.now)
		return
	}
	if s.states[c.Sync.Key] == nil {
		s.states[c.Sync.Key] = new(limit.Shared)
	}
	grant := s.states[c.Sync.Key].Apply(&s.cfg.Keys.Rules, "id", &c.Sync.Request, time.Minute, s.now)
	s.grants = append(s.grants, grant)
	s.Synced(c.Sync, &grant, s.now)
}

func TestFewOfManyWaitingKeysAskForPermitsAndAllGetATurn(t *testing.T) {
	const keys = 1000
	s := newSharing(4, limit.Rules{Concurrency: 5, Burst: 1})
	for i := range keys {
		s.shelve(strconv.Itoa(i), 3)
	}
	s.doStoreOps()
	assert.LessOrEqual(t, len(s.grants), 2*maxReading)

	started := map[string]bool{}
	for range keys {
		j, ok := s.Start(s.now)
		require.True(t, ok)
		require.False(t, started[j.Msg], "a key has a second turn before another has its first")
		started[j.Msg] = true
		s.Finished(j, s.now)
		s.doStoreOps()
	}
}

func TestSlowKeyReservesOnlyTheStartsThatItHasPermitsFor(t *testing.T) {
	s := newSharing(10, limit.Rules{Concurrency: 2, Interval: time.Millisecond, Burst: 1})
	s.shelve("slow", 500)
	for range 50 {
		s.ControlRead(Control{Lease: time.Minute}, s.now)
		s.Tick(s.now, new(Plan[string]))
		s.doStoreOps()
		s.Start(s.now)
		s.now = s.now.Add(time.Millisecond)
	}
	var reserved int
	for _, g := range s.grants {
		reserved += g.Starts
	}
	assert.Equal(t, [2]int{2, 2}, [2]int{s.Running(), reserved})
}

func TestAPermitThatIsBeingGivenBackStartsNothing(t *testing.T) {
	s := newSharing(4, limit.Rules{Concurrency: 2, Burst: 1})
	deliverAs(s.Scheduler, "a", 1)
	s.doStoreOps()
	s.Finished(start(t, s.Scheduler), s.now)
	giveBack, _ := s.NextStoreOp(s.now)
	require.Equal(t, SyncLimits, giveBack.Kind)
	require.Zero(t, giveBack.Sync.Keep)

	deliverAs(s.Scheduler, "a", 2)
	assert.False(t, s.CanStart(s.now))
	s.do(giveBack)
	s.doStoreOps()
	assert.True(t, s.CanStart(s.now))
}
