package acking

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
)

var serverTimed = Settings{ServerTimed: true}

// holdNak and holdAck go to the pacer directly, with the given time left of the lease.
func (r *rig) holdNak(seq uint64, delay, lease time.Duration) bool {
	now := r.clock.Now()
	return r.pacer.holdNak(&heldAck{r.deliver(seq), Ack{kind: ack.Nak, due: now.Add(delay)}, now.Add(lease)}, now)
}

func (r *rig) holdAck(seq uint64, lease time.Duration, room int) bool {
	now := r.clock.Now()
	return r.pacer.holdAck(&heldAck{r.deliver(seq), Ack{kind: ack.Ack}, now.Add(lease)}, now, room)
}

func TestBurstFallsOnTheWallClockWithNaksLast(t *testing.T) {
	withRig(t, serverTimed, time.Minute, func(t *testing.T, r *rig) {
		r.skew.Store(int64(10 * ms))
		r.holdNak(1, 500*ms, time.Minute)
		assert.Empty(t, r.after(30*ms))
		r.holdNak(2, 500*ms, time.Minute)
		r.holdAck(3, time.Minute, 1)
		assert.Equal(t, []sent{{3, "+ACK", 40 * ms}, {1, delayed(460 * ms), 40 * ms}, {2, delayed(490 * ms), 40 * ms}}, r.after(10*ms))

		r.holdNak(4, 500*ms, time.Minute)
		assert.Equal(t, []sent{{4, delayed(450 * ms), 90 * ms}}, r.after(time.Second))
		assert.True(t, r.idle(), "an idle pacer runs no timer")
		assert.Zero(t, r.pinged)
	})
}

func TestShortDelayIsWaitedOutHere(t *testing.T) {
	withRig(t, Settings{}, time.Minute, func(t *testing.T, r *rig) {
		for i, delay := range []time.Duration{30 * ms, 20 * ms, 20 * ms, 50 * ms} {
			nak(t, r.deliver(uint64(i+1)), delay)
		}
		assert.Equal(t, []sent{{2, "-NAK", 20 * ms}, {3, "-NAK", 20 * ms}, {1, "-NAK", 30 * ms}, {4, "-NAK", 50 * ms}}, r.after(time.Second))
	})
}

func TestWhatThePacerDeclines(t *testing.T) {
	withRig(t, Settings{}, time.Minute, func(t *testing.T, r *rig) {
		assert.False(t, r.holdNak(1, time.Second, 49*ms), "the lease")
		assert.False(t, r.holdAck(2, 49*ms, 10), "the lease")
		assert.True(t, r.holdAck(3, 50*ms, 1))
		assert.False(t, r.holdAck(4, time.Minute, 1), "no room")
		r.pacer.Close(t.Context())
		assert.False(t, r.holdNak(5, time.Second, time.Minute), "closed")
		assert.False(t, r.holdAck(6, time.Minute, 10), "closed")
		assert.Equal(t, []sent{{3, "+ACK", 0}}, r.after(time.Second))

		off := newRig(Settings{Pacing: -1}, time.Minute)
		assert.False(t, off.holdNak(1, time.Second, time.Minute))
		assert.False(t, off.holdAck(2, time.Minute, 10))
	})
}

func TestDelayRunsDownWhileOffline(t *testing.T) {
	withRig(t, Settings{}, time.Minute, func(t *testing.T, r *rig) {
		r.cut()
		r.holdNak(1, time.Second, time.Minute)
		r.holdNak(2, 120*ms, time.Minute)
		r.holdNak(3, time.Second, 170*ms)
		assert.Equal(t, []sent{{2, delayed(20 * ms), 100 * ms}, {3, delayed(850 * ms), 150 * ms}}, r.after(310*ms))
		r.reconnect()
		assert.Equal(t, []sent{{1, delayed(650 * ms), 350 * ms}}, r.after(time.Second), "a delivery of the last link is not timed")
	})
}

// This one runs on the real clock, since only there do timers race with callers.
func TestFlushLeavesNothingOnItsWay(t *testing.T) {
	t.Parallel()
	const callers, each = 4, 200
	r := newRig(Settings{Pacing: 20 * time.Microsecond, ServerTimed: true}, time.Hour)
	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			for i := range each {
				seq := uint64(caller*each + i)
				assert.True(t, r.holdNak(seq, time.Duration(i)*time.Microsecond, time.Hour))
				r.pacer.Shrink()
				assert.NoError(t, r.pacer.Flush(t.Context()))
				r.mu.Lock()
				assert.True(t, slices.ContainsFunc(r.sent, func(s sent) bool { return s.Seq == seq }))
				r.mu.Unlock()
			}
		})
	}
	wg.Wait()
	require.Len(t, r.sent, callers*each)
}

type discard struct{}

func (discard) current() linkID                                { return 1 }
func (discard) send(frame, clock.Instant, conn.Handling) error { return nil }
func (discard) sendHeld([]frame, clock.Instant, linkID)        {}
func (discard) ping(func(bool))                                {}

func TestSteadyAckingDoesNotAllocate(t *testing.T) {
	r := newRig(Settings{}, time.Hour)
	r.pacer = newPacer(Settings{Pacing: time.Second}, r.clock, discard{})
	tickets := make([]Ticket, 3)
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		clear(tickets)
		for i, kind := range [...]ack.Kind{ack.Ack, ack.Nak, ack.Term} {
			r.Issue(&tickets[i], "$JS.ACK.S.C.1.1.1.1.0", r.clock.Now())
			_ = tickets[i].Send(kind, ack.MaxDelay.Milliseconds(), "")
		}
		_ = r.pacer.Flush(t.Context())
	}))
}

func TestWaitingCountsUntilDue(t *testing.T) {
	t.Parallel()
	at := func(d time.Duration) clock.Instant { return clock.Instant(d) }
	var w waitingRetries
	add := func(due, now clock.Instant) { w.add(&heldAck{Ack: Ack{due: due}}, false, true, now) }
	assert.False(t, w.any())
	assert.Zero(t, w.count(at(ms)))
	add(at(1500*ms), at(ms))
	add(at(1600*ms), at(ms))
	add(at(time.Minute), at(ms))
	assert.True(t, w.any())
	assert.Equal(t, 3, w.count(at(1400*ms)))
	assert.Equal(t, 1, w.count(at(2600*ms)))

	add(clock.Never, at(time.Hour))
	assert.Len(t, w.dueIn, 1, "it does not grow when no one asks for the count")
	assert.Equal(t, 1, w.count(at(1000*time.Hour)))
}
