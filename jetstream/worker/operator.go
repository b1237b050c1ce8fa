package worker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

const (
	// After a notice more are likely, so the worker polls every busyPoll until busySpell has passed.
	busySpell, busyPoll = time.Second, 10 * time.Millisecond
	// pausesEvery is how often the paused keys are read even without a notice, since a
	// notice may have found no room.
	pausesEvery = 5 * time.Second
)

// noticeFollower follows the notices that package retries leaves in the retry stream when an operator
// changes something. Only one goroutine may use it.
type noticeFollower struct {
	run   *run
	store *retrystore.Store
	// last is the sequence of the last notice, which was read at lastAt.
	last     uint64
	lastAt   time.Time
	pausesAt time.Time
}

// followOperators applies notices until ctx ends. It begins with the old ones that are still
// stored, which is harmless.
func (r *run) followOperators(ctx context.Context) {
	defer r.engine.EnterLoop()()
	f := noticeFollower{run: r}
	for pause := time.Duration(0); wait.Sleep(ctx, pause) == nil; {
		r.handled.rotate()
		if err := f.poll(ctx); err != nil && ctx.Err() == nil && !jetstream.IsTransient(err) && !startup.IsNotFound(err) {
			// Outages and a missing stream are left to sweep to report.
			r.reportRetryStream("cannot be read for operators' changes, such as paused keys and cancelled retries", err)
		}
		if pause = retrystore.NoticePoll; time.Since(f.lastAt) < busySpell {
			pause = busyPoll
		}
	}
}

func (f *noticeFollower) poll(ctx context.Context) error {
	store := f.run.store.Load()
	if store == nil || !store.MayHaveShelves() || !f.run.engine.Online() {
		return nil
	}
	if store != f.store { // It may be a new stream, whose sequences begin again.
		*f = noticeFollower{run: f.run, store: store}
	}
	for {
		ctx, cancel := context.WithTimeout(ctx, lookupTime)
		n, err := store.NextNotice(ctx, f.last)
		if n != nil {
			err = f.apply(ctx, n)
		} else if err == nil && time.Since(f.pausesAt) >= pausesEvery {
			err = f.readPauses(ctx)
		}
		if cancel(); n == nil || err != nil {
			return err
		}
	}
}

// apply carries out a notice. If the notice asks this run, apply answers which of the removed
// messages had already started.
func (f *noticeFollower) apply(ctx context.Context, n *retrystore.Notice) error {
	r := f.run
	if f.last, f.lastAt = n.Sequence, time.Now(); n.Pauses {
		f.pausesAt = time.Time{}
	}
	if n.CloseBreaker != "" && r.dispatch.closeBreaker(envelope.TokenOfLabel(n.CloseBreaker)) {
		r.breakers.add(BreakerChange{Key: keyOfLabel(n.CloseBreaker), State: BreakerClosed})
	}
	if len(n.Changed) == 0 {
		return nil
	}
	running := r.dispatch.reread(n.Changed)
	if !slices.Contains(n.AskedOf, r.id) {
		return nil
	}
	started := slices.DeleteFunc(n.Removed, func(sequence uint64) bool { return !running[sequence] && !r.handled.has(sequence) })
	return f.store.Answer(ctx, n, r.id, started)
}

func keyOfLabel(label string) string {
	if label == envelope.KeyLabel("") {
		return ""
	}
	return label
}

func (f *noticeFollower) readPauses(ctx context.Context) error {
	paused, err := f.run.pausedKeys(ctx, f.store)
	if err == nil {
		f.pausesAt = time.Now()
		f.run.dispatch.event(func(now clock.Instant) { f.run.dispatch.sched.PauseKeys(paused, now) })
	}
	return err
}

// pausedKeys reads the paused keys, and returns them under the scheduler's names. A worker without keys has none.
func (r *run) pausedKeys(ctx context.Context, store *retrystore.Store) (map[string]bool, error) {
	if !r.cfg.storesKeys() {
		return nil, nil
	}
	tokens, err := store.PausedKeys(ctx)
	paused := make(map[string]bool, len(tokens))
	for token := range tokens {
		if paused[r.laneKey(token)] = true; !r.keys.Distinct && r.laneKey(token) != "" {
			r.problems.report(Problem{
				Kind:   ProblemPausedKey,
				Detail: fmt.Sprintf("the key %q is paused, but this worker has no Key, and goes on with all messages", token),
				Cure:   `resume that key, and pause the consumer or the key "~"`,
			})
		}
	}
	return paused, err
}

// laneKey returns the scheduler's name for the key with this token. Without a Key function,
// the one key is named "".
func (r *run) laneKey(token string) string {
	if !r.keys.Distinct && token == envelope.KeyToken("") {
		return ""
	}
	return token
}

func (d *dispatcher) closeBreaker(token string) (wasOpen bool) {
	d.event(func(now clock.Instant) { wasOpen = d.sched.CloseBreaker(d.run.laneKey(token), now) })
	return wasOpen
}

// reread has the scheduler read messages on shelves again, given the stream sequences of their
// originals. It returns the retry stream's sequences of those that are being handled.
func (d *dispatcher) reread(originals []uint64) (running map[uint64]bool) {
	changed, running := make(map[uint64]bool, len(originals)), make(map[uint64]bool)
	for _, sequence := range originals {
		changed[sequence] = true
	}
	d.event(func(now clock.Instant) {
		for _, w := range d.sched.Reread(changed, now) {
			running[w.shelved.Sequence] = true
		}
	})
	return running
}
