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
	// After a notice more are likely, so for a busySpell the worker looks every busyPoll.
	busySpell, busyPoll = time.Second, 10 * time.Millisecond
	// pausesEvery is the time between two reads of the paused keys without a notice, which may have found no room.
	pausesEvery = 5 * time.Second
)

// steering follows what operators do through package retries. It is for one goroutine.
type steering struct {
	run   *run
	store *retrystore.Store
	// last is the sequence of the last notice, which was read at lastAt.
	last     uint64
	lastAt   time.Time
	pausesAt time.Time
}

// followOperators carries out notices until ctx ends. It begins with those that are stored, which is harmless.
func (r *run) followOperators(ctx context.Context) {
	defer r.engine.EnterLoop()()
	s := steering{run: r}
	for pause := time.Duration(0); wait.Sleep(ctx, pause) == nil; {
		r.spent.age()
		if err := s.look(ctx); err != nil && ctx.Err() == nil && !jetstream.IsTransient(err) && !startup.IsNotFound(err) {
			// The sweeper reports a stream that is out or gone.
			r.reportShelves("does not tell what operators have paused, cancelled or brought forward", err)
		}
		if pause = retrystore.NoticePoll; time.Since(s.lastAt) < busySpell {
			pause = busyPoll
		}
	}
}

func (s *steering) look(ctx context.Context) error {
	store := s.run.store.Load()
	if store == nil || !store.MayHaveShelves() || !s.run.engine.Online() {
		return nil
	}
	if store != s.store { // It may be a new stream, whose sequences begin again.
		*s = steering{run: s.run, store: store}
	}
	for {
		ctx, cancel := context.WithTimeout(ctx, lookupTime)
		n, err := store.NextNotice(ctx, s.last)
		if n != nil {
			err = s.obey(ctx, n)
		} else if err == nil && time.Since(s.pausesAt) >= pausesEvery {
			err = s.readPauses(ctx)
		}
		if cancel(); n == nil || err != nil {
			return err
		}
	}
}

func (s *steering) obey(ctx context.Context, n *retrystore.Notice) error {
	r := s.run
	if s.last, s.lastAt = n.Sequence, time.Now(); n.Pauses {
		s.pausesAt = time.Time{}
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
	started := slices.DeleteFunc(n.Removed, func(sequence uint64) bool { return !running[sequence] && !r.spent.has(sequence) })
	return s.store.Answer(ctx, n, r.id, started)
}

func keyOfLabel(label string) string {
	if label == envelope.KeyLabel("") {
		return ""
	}
	return label
}

func (s *steering) readPauses(ctx context.Context) error {
	paused, err := s.run.pausedKeys(ctx, s.store)
	if err == nil {
		s.pausesAt = time.Now()
		s.run.dispatch.event(func(now clock.Instant) { s.run.dispatch.sched.PauseKeys(paused, now) })
	}
	return err
}

// pausedKeys returns them as the scheduler names them. A worker without keys has none.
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

// laneKey returns the scheduler's name for the key with a token. If all messages have one key, that has no name.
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

// reread takes the sequences of originals. It returns the retry stream's sequences of those that are being handled.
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
