package acking

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// retry is a NAKed message as the server has it. Its times run from the rig's start.
type retry struct {
	published, due time.Duration
	// expiry is when the server's timer brings it back, and back when it came, or 0.
	expiry, back time.Duration
	hasNak       bool
	// first is when its first NAK was written. troubled says that a fault fell between the NAK and its time.
	first    time.Duration
	troubled bool
}

// queuedFrame waits on a stalled or broken link.
type queuedFrame struct {
	sent
	perishable, repeats bool
}

// timedWorld runs a pacer against a model of the server, over a link that stalls, breaks and loses frames.
// The rig's lock guards it.
type timedWorld struct {
	*rig
	lease     time.Duration
	retries   []*retry
	queued    []queuedFrame
	losing    bool // The consumer has no leader, or the link is about to break.
	stalledAt time.Duration
	closed    bool
	faults    []string
}

func (w *timedWorld) written(s sent, perishable bool) {
	r := w.retries[s.Seq-1]
	f := queuedFrame{s, perishable, r.first != 0}
	if !f.repeats {
		r.first = s.At
	}
	if w.stalled || w.linkedAt == 0 {
		w.queued = append(w.queued, f)
	} else {
		w.arrive(f)
	}
}

func (w *timedWorld) arrive(f queuedFrame) {
	w.expire()
	r, now := w.retries[f.Seq-1], w.now()
	var delay time.Duration
	_, err := fmt.Sscanf(f.Body, `-NAK {"delay": %d}`, &delay)
	switch {
	case w.losing:
	case r.back != 0:
		// No client can call back what it wrote before it could know of a stall, nor a message's only NAK.
		if f.repeats && (now == f.At || f.At > w.stalledAt+answerLife+w.trip) {
			w.faults = append(w.faults, fmt.Sprintf("%v acts on the delivery at %v", f.sent, r.back))
		}
	case err != nil:
		if r.back = now; now < r.due {
			w.faults = append(w.faults, fmt.Sprintf("%v is early", f.sent))
		}
	default:
		if r.expiry, r.hasNak = now+delay, true; f.At+delay != r.due && f.At+delay != r.due+FallbackMargin {
			w.faults = append(w.faults, fmt.Sprintf("%v has neither the delay nor the margin", f.sent))
		}
	}
}

func (w *timedWorld) expire() {
	for _, r := range w.retries {
		if r.back == 0 && r.expiry <= w.now() {
			r.back = r.expiry
		}
	}
}

// restart is what a restart or a change of leader does to the times that the server has.
func (w *timedWorld) restart() {
	w.expire()
	for _, r := range w.retries {
		if !r.hasNak {
			r.expiry = r.published + w.lease
		}
		r.expiry = max(r.expiry.Truncate(time.Second), w.now())
	}
}

// disturb changes the world in a way that may make any waiting retry late.
func (w *timedWorld) disturb(change func()) {
	time.Sleep(time.Microsecond) // No fault falls on the very instant of a delivery.
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.expire()
	for _, r := range w.retries {
		r.troubled = r.troubled || r.back == 0
	}
	change()
}

func (w *timedWorld) emptyQueue(keep func(queuedFrame) bool) {
	for _, f := range w.queued {
		if keep(f) {
			w.arrive(f)
		}
	}
	w.queued = nil
}

func (w *timedWorld) fail(t *rapid.T) {
	if w.closed || w.current() == 0 {
		t.Skip()
	}
	now, age := w.now(), rapid.SampledFrom([]time.Duration{0, w.lease - 3*time.Second, w.lease - time.Second, time.Hour}).Draw(t, "age")
	delay := time.Duration(rapid.Int64Range(1, 6000).Draw(t, "delay")) * ms
	age = max(age, 0)
	w.mu.Lock()
	w.retries = append(w.retries, &retry{
		published: now - age, due: now + delay, expiry: now + w.lease, troubled: w.stalled || w.losing,
	})
	seq := uint64(len(w.retries))
	w.mu.Unlock()
	nak(t, w.deliverAs(seq, 1, time.Now().Add(-age)), delay)
}

func (w *timedWorld) heal(t *rapid.T) {
	if w.current() == 0 {
		restarted := rapid.Bool().Draw(t, "restarted")
		w.disturb(func() {
			if w.losing = false; restarted {
				w.restart()
			}
			w.emptyQueue(func(f queuedFrame) bool { return !f.perishable })
		})
		w.reconnect()
	}
	w.change(true, func() { w.emptyQueue(func(queuedFrame) bool { return true }) })
}

func (w *timedWorld) actions() map[string]func(*rapid.T) {
	wait := func(t *rapid.T) {
		time.Sleep(time.Duration(rapid.OneOf(rapid.Int64Range(1, 100), rapid.Int64Range(1, 3000)).Draw(t, "ms")) * ms)
		synctest.Wait()
	}
	briefly := func(call func(context.Context)) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		call(ctx)
	}
	return map[string]func(*rapid.T){
		"fail": w.fail, "fail too": w.fail, "wait": wait, "wait too": wait, "heal": w.heal,
		"stall": func(*rapid.T) {
			w.disturb(func() {
				if !w.stalled {
					w.stalled, w.stalledAt = true, w.now()
				}
			})
		},
		"cut": func(t *rapid.T) {
			w.disturb(func() { w.losing = true })
			wait(t)
			w.disturb(func() { w.queued = nil })
			w.cut()
		},
		"election": func(t *rapid.T) {
			w.disturb(func() { w.losing = true })
			w.LeaderLost()
			wait(t)
			w.disturb(func() { w.losing = false; w.restart() })
			w.LeaderLost() // A pull is refused until the end.
		},
		"flush": func(*rapid.T) { briefly(func(ctx context.Context) { _ = w.pacer.Flush(ctx) }) },
		"close": func(t *rapid.T) {
			if len(w.retries) < 8 {
				t.Skip()
			}
			briefly(w.pacer.Close)
			w.closed = true
		},
	}
}

func TestTimedRetriesOverAnyOrderOfFaults(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			lease := rapid.SampledFrom([]time.Duration{time.Second, 5 * time.Second, 30 * time.Second}).Draw(t, "lease")
			w := &timedWorld{rig: newRig(Settings{}, lease), lease: lease}
			w.onSend, w.trip = w.written, rapid.SampledFrom([]time.Duration{0, 5 * ms}).Draw(t, "round trip")
			time.Sleep(ms)
			defer time.Sleep(time.Minute)
			t.Repeat(w.actions())
			w.heal(t)
			time.Sleep(time.Minute)
			synctest.Wait()
			require.True(t, w.idle())

			w.mu.Lock()
			defer w.mu.Unlock()
			w.expire()
			require.Empty(t, w.faults)
			for i, r := range w.retries {
				require.NotZero(t, r.first, "retry %d has had no NAK", i+1)
				if !r.troubled {
					require.GreaterOrEqual(t, r.back, r.due, "retry %d is early", i+1)
					require.LessOrEqual(t, r.back, r.due+minFireInterval+w.trip, "retry %d is late", i+1)
				}
			}
		})
	})
}
