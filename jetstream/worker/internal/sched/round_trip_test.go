package sched

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
)

// startsAtADistance runs one key's backlog from a shelf for a simulated span, and counts its starts.
// A read of a message or of the controls takes one round trip.
// A sync takes two: it reads the key's record, and then writes it.
func startsAtADistance(keys Keys, roundTrip, callTime, span time.Duration) (starts int) {
	s := newSharing(10, keys.Rules)
	s.cfg.Keys.Shared = keys.Shared
	s.shelve("key", 10_000)
	var state limit.Shared
	var readsControl bool
	agenda := map[clock.Instant][]func(){}
	after := func(d time.Duration, do func()) { agenda[s.now.Add(d)] = append(agenda[s.now.Add(d)], do) }
	for end := s.now.Add(span); s.now < end; s.now = s.now.Add(time.Millisecond) {
		for _, do := range agenda[s.now] {
			do()
		}
		if s.now >= s.Deadline(s.now-1) {
			s.Tick(s.now, new(Plan[string]))
		}
		for j, ok := s.Start(s.now); ok; j, ok = s.Start(s.now) {
			starts++
			after(callTime, func() {
				s.Called(j, &limit.Verdict{Result: limit.Succeeded}, s.now)
				s.Finished(j, s.now)
			})
		}
		if !readsControl && s.NeedsControl(s.now) {
			readsControl = true
			after(roundTrip, func() {
				readsControl = false
				s.ControlRead(Control{Lease: time.Minute}, s.now)
			})
		}
		for op, found := s.NextStoreOp(s.now); found; op, found = s.NextStoreOp(s.now) {
			if op.Kind == Read {
				after(roundTrip, func() { s.do(op) })
				continue
			}
			after(roundTrip, func() {
				grant := state.Apply(&keys.Rules, "id", &op.Sync.Request, time.Minute, s.now)
				after(roundTrip, func() {
					s.StoreOpEnded(op.Kind)
					s.Synced(op.Sync, &grant, s.now)
				})
			})
		}
	}
	return starts
}

func TestAKeyGetsMostOfItsRateFromADistantServer(t *testing.T) {
	const span, permits = 20 * time.Second, 2
	for _, shared := range []bool{false, true} {
		for _, interval := range []time.Duration{200 * time.Millisecond, 40 * time.Millisecond, 10 * time.Millisecond} {
			for _, roundTrip := range []time.Duration{time.Millisecond, 10 * time.Millisecond, 50 * time.Millisecond, 120 * time.Millisecond} {
				// A call lasts for a round trip if its message is settled on the slot.
				for _, callTime := range []time.Duration{time.Millisecond, roundTrip} {
					keys := Keys{Shared: shared, Rules: limit.Rules{Concurrency: permits, Interval: interval, Burst: 1}}
					starts, allowed := startsAtADistance(keys, roundTrip, callTime, span), int(span/max(interval, callTime/permits))
					name := fmt.Sprintf("shared %t, a start every %v, a round trip of %v, calls of %v", shared, interval, roundTrip, callTime)
					assert.LessOrEqual(t, starts, allowed+1, name)
					assert.GreaterOrEqual(t, starts, allowed*2/3, name)
				}
			}
		}
	}
}
