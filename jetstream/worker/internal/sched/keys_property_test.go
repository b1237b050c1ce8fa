package sched

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-go/reprise/internal/clock"
)

func (w *world) actions() map[string]func(*rapid.T) {
	progress := func(t *rapid.T) {
		if s := w.anyWorker(); len(s.calls) > 0 {
			if c := rapid.SampledFrom(s.calls).Draw(t, "call"); c.offSlot {
				w.settle(s, c)
			} else {
				w.returnFrom(s, c)
			}
		}
	}
	storeOp := func(t *rapid.T) {
		s := w.anyWorker()
		if w.beginStoreOps(s); len(s.storeOps) > 0 {
			w.endStoreOp(s, rapid.IntRange(0, len(s.storeOps)-1).Draw(t, "store op"))
			w.beginStoreOps(s)
		}
	}
	start := func(*rapid.T) { w.start(w.anyWorker()) }
	all := map[string]func(*rapid.T){
		"deliver": func(*rapid.T) {
			w.publish()
			for s, more := w.anyWorker(), true; more; {
				more = w.deliver(s, w.chance("a lease has ended", 2))
			}
		},
		"start": start, "start another": start, "progress": progress, "more progress": progress, "store op": storeOp, "another store op": storeOp,
		"operate": w.operate,
		"count":   func(*rapid.T) { w.count(w.workers[0]) },
		"wait": func(t *rapid.T) {
			w.now = w.now.Add(rapid.SampledFrom([]time.Duration{time.Millisecond, shortWait, modelCooldown, longWait}).Draw(t, "time"))
			w.tick(w.anyWorker())
		},
		// This takes the world deep into the states that single steps seldom reach.
		"work for a while": func(*rapid.T) {
			for range 3 {
				w.step()
			}
		},
	}
	if !w.cfg.Keys.Shared {
		all["deploy"] = func(*rapid.T) {
			if w.chance("a deploy", 3) {
				w.deploy()
			}
		}
		all["mishap"] = func(*rapid.T) {
			if w.chance("a crash", 3) {
				w.crash()
			} else {
				w.publish()
				w.deliver(nil, false)
			}
		}
	}
	return all
}

// step has each driver do once what its scheduler asks for, and nothing else. It reports whether there was anything.
func (w *world) step() (busy bool) {
	for _, s := range w.workers {
		if s.Deadline(w.now) <= w.now {
			w.tick(s)
			busy = true
		}
		w.count(s)
		busy = s.Wanted(Consumer, w.now) > 0 && w.deliver(s, w.healthy) || busy
		for _, c := range slices.Clone(s.calls) {
			if busy = true; c.offSlot {
				w.settle(s, c)
			} else {
				w.returnFrom(s, c)
			}
		}
		for w.start(s) {
			busy = true
		}
		for w.beginStoreOps(s); len(s.storeOps) > 0; busy = true {
			w.endStoreOp(s, 0)
		}
	}
	return busy
}

// deploy stops the one worker, which must come to an end by itself, and starts another.
func (w *world) deploy() {
	s := w.workers[0]
	s.Stop()
	s.PullsEnded(w.now)
	for steps := 0; !s.Done(); steps++ {
		require.Less(w.t, steps, 100, "a stop does not end")
		w.step()
	}
	w.crash()
}

// finish lets a healthy world run to its end, where every message is finished and nothing is left of any key.
func (w *world) finish() {
	w.healthy = true
	w.pause(nil)
	for _, s := range w.workers {
		s.MarkOutOfStep(w.now) // No later delivery may come to show that the last has gone astray.
	}
	for steps, wasBusy := 0, true; ; steps++ {
		require.Less(w.t, steps, 200*(len(w.messages)+100), "the workers never come to rest")
		busy := w.step()
		if !busy && !wasBusy {
			next := clock.Never
			for _, s := range w.workers {
				next = min(next, s.Deadline(w.now))
			}
			for _, m := range w.messages {
				if m.parked && m.notBefore > w.now {
					next = min(next, m.notBefore)
				}
			}
			if next == clock.Never {
				break
			}
			w.now = max(w.now, next)
		}
		wasBusy = busy
	}
	for _, m := range w.messages {
		require.True(w.t, m.finished && !m.unacked, "message %d is left", m.id.Sequence)
	}
	require.Empty(w.t, w.shelves)
	for _, s := range w.workers {
		require.Zero(w.t, s.InHand()+s.ShelvedCount()+s.Sleeping()+s.sources[Consumer].countedLanes+s.sources[Consumer].queued)
		require.Zero(w.t, s.sources[Shelf].queuedBytes)
		require.Zero(w.t, len(s.keys.byKey)+s.keys.idle.len(), "an idle key is remembered")
		require.GreaterOrEqual(w.t, s.Wanted(Consumer, w.now), w.cfg.Slots)
	}
	for key, state := range w.shared {
		require.Empty(w.t, state.Workers, "permits of %q are not given back", key)
	}
}

func TestAnyOrderOfEventsKeepsTheLimitsAndTheOrder(t *testing.T) {
	for name, keys := range map[string]Keys{"one worker": {}, "shared": {Shared: true}, "ordered": {Ordered: true}} {
		t.Run(name, func(t *testing.T) {
			for range 3 { // The rarer rules need more than rapid's hundred runs.
				rapid.Check(t, func(t *rapid.T) {
					w := newWorld(t, keys)
					t.Repeat(w.actions())
					t.Repeat(w.actions())
					w.finish()
				})
			}
		})
	}
}
