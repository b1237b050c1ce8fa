package worker

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

const (
	// Every adoptEvery a worker looks at so many of the other workers' claims, chosen at random.
	adoptEvery, claimsAtOnce = time.Second, 8
	// strayEvery is the time between two looks for a shelf without a claim, which can take the server some 10 ms.
	strayEvery = 30 * time.Second
	// adoptAtOnce is how many messages the scheduler takes without releasing its lock.
	adoptAtOnce = 1024
)

// watch adopts the shelves that other workers leave, until ctx ends.
func (s *shelves) watch(ctx context.Context) {
	defer s.run.engine.EnterLoop()()
	for s.adopt(ctx, claimsAtOnce); wait.Sleep(ctx, adoptEvery) == nil; {
		s.adopt(ctx, claimsAtOnce)
	}
}

// adopt tries to claim some of the shelves that are not this run's. If one of those has been
// left, more are likely to be, and it tries all. Of the others it may ask for one. It reports
// whether the run now has every shelf.
func (s *shelves) adopt(ctx context.Context, most int) (hasAll bool) {
	r, store := s.run, s.run.store.Load()
	if store == nil || !store.MayHaveShelves() || !r.engine.Online() || r.dispatch.isIdleStandby() {
		return false
	}
	names, err := s.othersShelves(ctx, store)
	rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	if i := slices.Index(names, s.asked); i >= 0 {
		names[0], names[i] = names[i], names[0]
	}
	backlog, slotFree := r.dispatch.load()
	mayAsk := slotFree && r.keys.Distinct && !r.keys.Ordered && time.Now().After(s.askedUntil)
	var claimed []*shelf
	for i := 0; i < min(len(names), most) && err == nil; i++ {
		claim, refusal := store.Claim(ctx, names[i], r.id, r.claimLease())
		if claim != nil && retrystore.LacksRoom(refusal) && names[i] != envelope.OrderedShelf {
			claim.DoWithout()
			refusal = nil
		}
		switch {
		case refusal == nil:
			claimed = append(claimed, s.add(store, names[i], claim))
			if mayAsk, s.askedUntil = false, (time.Time{}); names[i] != s.asked {
				most = len(names)
			}
		case !errors.Is(refusal, retrystore.ErrClaimed):
			err = refusal
		case mayAsk && claim.Ask(ctx, backlog):
			mayAsk, s.asked, s.askedUntil = false, names[i], time.Now().Add(renewEvery+adoptEvery)
		}
	}
	if err != nil && ctx.Err() == nil {
		r.reportShelves("does not let this worker take over the messages that others have set aside", err)
	}
	s.takeOver(ctx, claimed...)
	return err == nil && len(claimed) == len(names)
}

func (s *shelves) othersShelves(ctx context.Context, store *retrystore.Store) ([]string, error) {
	claimed, err := store.ClaimedShelves(ctx)
	if err != nil {
		return nil, err
	}
	if time.Since(s.strayAt) >= strayEvery {
		oldest, err := store.OldestShelf(ctx)
		if oldest != "" && !s.seen[oldest] && !slices.Contains(claimed, oldest) {
			err = store.ListShelf(ctx, "*", func(p envelope.Place) { s.seen[strings.Clone(p.Shelf)] = true }) // It is seldom the only one.
		}
		if err != nil {
			return nil, err
		}
		s.strayAt = time.Now()
	}
	for _, name := range claimed {
		s.seen[name] = true
	}
	others := slices.DeleteFunc(s.notKept(), func(name string) bool {
		if slices.Contains(claimed, name) {
			return false
		}
		empty, err := store.IsEmpty(ctx, name)
		if empty = empty && err == nil; empty {
			delete(s.seen, name)
		}
		return empty
	})
	return others, nil
}

// notKept returns the shelves that have been seen, and that this run neither owns nor is giving up.
func (s *shelves) notKept() []string {
	s.claiming.Lock() // A claim that has been seen may be that of its own next shelf.
	defer s.claiming.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, kept := range s.kept {
		if !kept {
			s.seen[name] = true // It may have messages and no claim.
			delete(s.kept, name)
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(s.seen)), func(name string) bool {
		return s.kept[name] || s.run.keys.Ordered && name == envelope.OrderedShelf // To lose that one ends the run.
	})
}

// takeOver tells the scheduler of the messages on shelves that have just been claimed. It
// keeps trying until ctx ends or they are lost.
func (s *shelves) takeOver(ctx context.Context, claimed ...*shelf) {
	for pause := retrystore.ClaimDelay; len(claimed) > 0 && wait.Sleep(ctx, pause) == nil; pause = startPause {
		claimed = slices.DeleteFunc(claimed, func(one *shelf) bool { return !one.isHeld() })
		err := s.list(ctx, claimed...)
		if err == nil {
			return
		}
		if ctx.Err() == nil {
			s.run.reportShelves("does not list the messages that are set aside, so those wait", err)
		}
	}
}

// list takes the shelves together, so that a key's messages queue in the stream's order.
func (s *shelves) list(ctx context.Context, owned ...*shelf) error {
	var refs []sched.Ref
	counts := make([]int64, len(owned))
	for i, one := range owned {
		found := func(p envelope.Place) {
			ref := one.refOf(p)
			if refs, counts[i] = append(refs, ref), counts[i]+1; one.afterCrash {
				one.suspect(ref.Queue.Value().Key)
			}
		}
		if err := one.store.ListShelf(ctx, one.name, found); err != nil {
			return err
		}
	}
	for i, one := range owned {
		one.messages.Add(counts[i])
	}
	slices.SortFunc(refs, func(a, b sched.Ref) int { return cmp.Compare(a.Sequence, b.Sequence) })
	for some := range slices.Chunk(refs, adoptAtOnce) {
		s.run.dispatch.event(func(now clock.Instant) {
			for _, ref := range some {
				s.run.dispatch.sched.Adopt(ref, now)
			}
		})
	}
	for _, one := range owned {
		one.listed.Store(true)
	}
	return nil
}
