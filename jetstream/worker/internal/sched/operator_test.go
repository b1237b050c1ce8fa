package sched

import (
	"maps"
	"slices"
	"testing"
	"time"
	"unique"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
)

// operate does to the model what an operator can.
func (w *world) operate(t *rapid.T) {
	key := w.limitKey(&message{key: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "key")})
	switch action := rapid.SampledFrom([]string{"pause", "resume", "close", "run now", "cancel"}).Draw(t, "action"); action {
	case "pause":
		w.pause(map[string]bool{key: true})
	case "resume":
		w.pause(nil)
	case "close":
		if w.shared[key] != nil {
			w.shared[key].Breaker = limit.Breaker{}
		}
		for _, s := range w.workers {
			s.CloseBreaker(key, w.now)
		}
		w.history(&message{key: key}).breaker = limit.Breaker{}
	default:
		refs := slices.SortedFunc(maps.Keys(w.shelves), func(a, b Ref) int { return int(a.Sequence) - int(b.Sequence) })
		if len(refs) > 0 {
			w.changeShelved(rapid.SampledFrom(refs).Draw(t, "ref"), action == "cancel")
		}
	}
}

func (w *world) pause(keys map[string]bool) {
	w.paused = keys
	for _, s := range w.workers {
		s.PauseKeys(keys, w.now)
	}
}

// changeShelved changes all copies of a message on shelves, unless the consumer has it too.
func (w *world) changeShelved(ref Ref, cancel bool) {
	m := w.messages[ref.Sequence-1]
	for _, s := range w.workers {
		if m.unacked || slices.ContainsFunc(s.entries, func(e entry[*held]) bool { return e.state != unused && e.id == m.id && e.source != Shelf }) {
			return
		}
	}
	for other := range w.shelves {
		if other.ID == m.id && cancel {
			delete(w.shelves, other)
		} else if other.ID == m.id {
			w.shelves[other], m.notBefore = 0, 0
		}
	}
	var started []*held
	for _, s := range w.workers {
		started = append(started, s.Reread(map[uint64]bool{ref.Sequence: true}, w.now)...)
	}
	if cancel {
		m.finished, m.cancelled = true, len(started) == 0
	}
}

func refOf(key string, sequence uint64) Ref {
	return Ref{Queue: unique.Make(Queue{Shelf: 1, Key: key}), ID: ID{Sequence: sequence}}
}

// beginRead takes the read that the scheduler must want.
func beginRead(t *testing.T, s *Scheduler[string]) Job[string] {
	t.Helper()
	c, found := s.NextStoreOp(now)
	require.True(t, found, "nothing is read back")
	require.Equal(t, Read, c.Kind)
	s.StoreOpEnded(Read)
	return c.Job
}

func TestAMessageThatAnOperatorHasChangedIsReadAgain(t *testing.T) {
	changed, tomorrow := map[uint64]bool{1: true}, now.Add(24*time.Hour)
	for name, meanwhile := range map[string]func(*Scheduler[string], Job[string]){
		"it waits for its time": func(s *Scheduler[string], j Job[string]) {
			s.Shelved(j, refOf("a", 1), tomorrow, now)
			s.Reread(changed, now)
		},
		"it waits for a slot": func(s *Scheduler[string], j Job[string]) {
			s.ReadBack(j, "old", 1, now)
			s.Reread(changed, now)
		},
		"a read finds its old time": func(s *Scheduler[string], j Job[string]) {
			s.Reread(changed, now)
			s.Shelved(j, refOf("a", 1), tomorrow, now)
		},
		"a read finds it before its removal": func(s *Scheduler[string], j Job[string]) {
			s.Reread(changed, now)
			s.ReadBack(j, "old", 1, now)
		},
	} {
		for _, ordered := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				s := New[string](Config{Slots: 1, Keys: Keys{Distinct: true, Ordered: ordered}}, storing, now)
				s.ActiveUntil(clock.Never)
				s.Counted(Count{Asked: now + 1}, now)
				s.Adopt(refOf("a", 1), now)
				meanwhile(s, beginRead(t, s))
				assert.False(t, s.CanStart(now))
				s.ReadBack(beginRead(t, s), "new", 1, now)
				assert.Equal(t, "new", start(t, s).Msg)
				assert.Equal(t, []string{"new"}, s.Reread(changed, now), "it has started")
			})
		}
	}
}

func TestHeldKeysHaveTheirReasonsAndComeLargestFirst(t *testing.T) {
	rules := limit.Rules{Concurrency: 1, Failures: 1, Burst: 1}
	s := New[string](Config{Slots: 8, Keys: Keys{Distinct: true, Rules: rules}}, Control{Lease: time.Minute}, now)
	s.PauseKeys(map[string]bool{"paused": true, "idle": true}, now)
	born := int64(100)
	for _, key := range []string{"paused", "broken", "broken", "broken", "busy", "busy", "busy", "busy", "healthy"} {
		born--
		s.Arrived(key, Arrival{RenewBy: clock.Never, Key: key, ID: ID{Born: born}}, now)
	}
	for range 3 {
		if j := start(t, s); j.Msg == "broken" {
			s.Called(j, &limit.Verdict{Result: limit.Failed, Cooldown: time.Hour, Key: j.Msg}, now)
			s.Unfinished(j, now)
		}
	}
	broken := HeldKey[string]{Key: "broken", Reason: ByBreaker, Until: now.Add(time.Hour), InHand: 2, OldestBorn: 96, Sample: "broken", Failure: &limit.Verdict{Key: "broken"}}
	busy := HeldKey[string]{Key: "busy", Reason: ByLimit, InHand: 3, OldestBorn: 92, Sample: "busy"}
	paused := HeldKey[string]{Key: "paused", Reason: ByPause, InHand: 1, OldestBorn: 99, Sample: "paused"}

	held, _ := s.HeldKeys(10, now)
	assert.Equal(t, []HeldKey[string]{broken, paused}, held, "a limit has held nothing up for long")
	held, more := s.HeldKeys(2, now.Add(longWait))
	assert.Equal(t, []HeldKey[string]{busy, broken}, held)
	assert.Equal(t, 1, more)
}

func TestPausedKeyDoesNotMeetTheDemandOfASlot(t *testing.T) {
	for _, shared := range []bool{false, true} {
		s := New[string](Config{Slots: 2, Keys: Keys{Distinct: true, Shared: shared, Rules: limit.Rules{Concurrency: 1}}}, storing, now)
		s.PauseKeys(map[string]bool{"a": true, "b": true}, now)
		deliverAs(s, "a", 1)
		deliverAs(s, "b", 2)
		assert.GreaterOrEqual(t, s.Wanted(Consumer, now), 2, "shared: %v", shared)
	}
}
