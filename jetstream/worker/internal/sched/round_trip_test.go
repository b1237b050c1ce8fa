package sched

import (
	"cmp"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
)

const simulatedSpan = 20 * time.Second

// distance simulates workers that each have a backlog of one key on a shelf. A read of a message or of
// the controls takes one round trip. A sync takes two: it reads the key's record, and then writes it.
type distance struct {
	keys                Keys
	workers, backlog    int
	roundTrip, callTime time.Duration
	// stall is added to the reads of messages in the first second.
	stall time.Duration

	now    clock.Instant
	agenda map[clock.Instant][]func()
	record limit.Shared
	// starts and controlReads are the result.
	starts, controlReads int
}

func (d *distance) after(wait time.Duration, do func()) {
	d.agenda[d.now.Add(wait)] = append(d.agenda[d.now.Add(wait)], do)
}

func (d *distance) run() *distance {
	d.now, d.agenda = 1, map[clock.Instant][]func(){}
	workers := make([]*sharing, cmp.Or(d.workers, 1))
	readsControl := make([]bool, len(workers))
	for i := range workers {
		workers[i] = newSharing(10, d.keys.Rules)
		workers[i].cfg.Keys.Shared = d.keys.Shared
		workers[i].shelve("key", cmp.Or(d.backlog, 20_000))
	}
	for end := d.now.Add(simulatedSpan); d.now < end; d.now = d.now.Add(time.Millisecond) {
		for _, s := range workers {
			s.now = d.now
		}
		for _, do := range d.agenda[d.now] {
			do()
		}
		for i, s := range workers {
			d.drive(s, strconv.Itoa(i), &readsControl[i])
		}
	}
	return d
}

func (d *distance) drive(s *sharing, id string, readsControl *bool) {
	if s.now >= s.Deadline(s.now-1) {
		s.Tick(s.now, new(Plan[string]))
	}
	for j, ok := s.Start(s.now); ok; j, ok = s.Start(s.now) {
		d.starts++
		d.after(d.callTime, func() {
			s.Called(j, &limit.Verdict{Result: limit.Succeeded}, s.now)
			s.Finished(j, s.now)
		})
	}
	if !*readsControl && s.NeedsControl(s.now) {
		*readsControl = true
		d.controlReads++
		d.after(d.roundTrip, func() {
			*readsControl = false
			s.NoteRoundTrip(d.roundTrip)
			s.ControlRead(Control{Lease: time.Minute}, s.now)
		})
	}
	for op, found := s.NextStoreOp(s.now); found; op, found = s.NextStoreOp(s.now) {
		switch {
		case op.Kind == Read && d.now < clock.Instant(time.Second):
			d.after(d.roundTrip+d.stall, func() { s.do(op) })
		case op.Kind == Read:
			d.after(d.roundTrip, func() { s.do(op) })
		default:
			d.after(d.roundTrip, func() {
				grant := d.record.Apply(&d.keys.Rules, id, &op.Sync.Request, time.Minute, s.now)
				d.after(d.roundTrip, func() {
					s.StoreOpEnded(op.Kind)
					s.Synced(op.Sync, &grant, s.now)
				})
			})
		}
	}
}

func rateOf(shared bool, permits int, interval time.Duration) Keys {
	return Keys{Shared: shared, Rules: limit.Rules{Concurrency: permits, Interval: interval, Burst: 1}}
}

func TestAKeyGetsMostOfItsRateFromADistantServer(t *testing.T) {
	const permits = 2
	for _, shared := range []bool{false, true} {
		for _, interval := range []time.Duration{200 * time.Millisecond, 40 * time.Millisecond, 10 * time.Millisecond} {
			for _, roundTrip := range []time.Duration{time.Millisecond, 10 * time.Millisecond, 50 * time.Millisecond, 120 * time.Millisecond} {
				// A call lasts for a round trip if its message is settled on the slot.
				for _, callTime := range []time.Duration{time.Millisecond, roundTrip} {
					d := (&distance{keys: rateOf(shared, permits, interval), backlog: 2500, roundTrip: roundTrip, callTime: callTime}).run()
					allowed := int(simulatedSpan / max(interval, callTime/permits))
					name := fmt.Sprintf("shared %t, a start every %v, a round trip of %v, calls of %v", shared, interval, roundTrip, callTime)
					assert.LessOrEqual(t, d.starts, allowed+1, name)
					assert.GreaterOrEqual(t, d.starts, allowed*2/3, name)
					assert.LessOrEqual(t, d.controlReads, int(simulatedSpan/(ControlLife/2))+1, name)
				}
			}
		}
	}
}

func TestWorkersWithAPermitEachDoNotReserveTheRateFromOneAnother(t *testing.T) {
	d := (&distance{keys: rateOf(true, 8, time.Millisecond), workers: 8, roundTrip: 2 * time.Millisecond, callTime: 5 * time.Millisecond}).run()
	assert.GreaterOrEqual(t, d.starts, int(simulatedSpan/time.Millisecond)*2/3)
}

func TestASlowRateDoesNotKeepTheControlsFresh(t *testing.T) {
	d := (&distance{keys: rateOf(true, 0, 5*time.Second), roundTrip: 8 * time.Millisecond, callTime: time.Millisecond}).run()
	assert.LessOrEqual(t, d.controlReads, 2*d.starts)
}

func TestAStallDoesNotPassForDistance(t *testing.T) {
	keys := rateOf(false, 0, 500*time.Millisecond)
	keys.Burst = 5
	// The whole backlog is read in the stall, so no later read of a message corrects the estimate.
	d := (&distance{keys: keys, backlog: 5, roundTrip: time.Millisecond, callTime: time.Millisecond, stall: 300 * time.Millisecond}).run()
	assert.LessOrEqual(t, d.controlReads, int(2*time.Second/(ControlLife/2)))
}
