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
	// Every adoptEvery, a worker looks at claimsAtOnce of the other workers' claims, chosen at random.
	adoptEvery, claimsAtOnce = time.Second, 8
	// findUnclaimedEvery is the time between two searches for a shelf without a claim. A search can
	// take the server some 10 ms.
	findUnclaimedEvery = 30 * time.Second
	// adoptAtOnce is how many messages are passed to the scheduler in one hold of the dispatcher's lock.
	adoptAtOnce = 1024
)

// watch adopts the shelves that other workers leave, until ctx ends.
func (s *shelves) watch(ctx context.Context) {
	defer s.run.engine.EnterLoop()()
	for s.adopt(ctx, claimsAtOnce); wait.Sleep(ctx, adoptEvery) == nil; {
		s.adopt(ctx, claimsAtOnce)
	}
}

// adopt tries to claim up to most of the shelves that this run does not own. If one of them turns out to
// be abandoned, more probably are, so it then tries all. A run with a free slot may also ask the owner
// of a shelf to hand it over. adopt reports whether the run now owns every shelf.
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
		r.reportRetryStream("has failed a request to take over the messages that other workers have set aside", err)
	}
	s.takeOver(ctx, claimed...)
	return err == nil && len(claimed) == len(names)
}

// othersShelves returns the shelves that this run does not own, and that have a claim or may hold messages.
func (s *shelves) othersShelves(ctx context.Context, store *retrystore.Store) ([]string, error) {
	claimed, err := store.ClaimedShelves(ctx)
	if err != nil {
		return nil, err
	}
	if time.Since(s.searchedAt) >= findUnclaimedEvery {
		oldest, err := store.OldestShelf(ctx)
		if oldest != "" && !s.seen[oldest] && !slices.Contains(claimed, oldest) {
			err = store.ListShelf(ctx, "*", func(p envelope.Place) { s.seen[strings.Clone(p.Shelf)] = true }) // A shelf without a claim is seldom the only one.
		}
		if err != nil {
			return nil, err
		}
		s.searchedAt = time.Now()
	}
	for _, name := range claimed {
		s.seen[name] = true
	}
	others := slices.DeleteFunc(s.notOwned(), func(name string) bool {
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

// notOwned returns the shelves that have been seen, and that this run neither owns nor is giving up.
func (s *shelves) notOwned() []string {
	s.claiming.Lock() // Or the claim of this run's next write shelf could be taken for another worker's.
	defer s.claiming.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, running := range s.hasRenewer {
		if !running {
			s.seen[name] = true // It may have messages and no claim.
			delete(s.hasRenewer, name)
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(s.seen)), func(name string) bool {
		return s.hasRenewer[name] || s.run.keys.Ordered && name == envelope.OrderedShelf // An ordered run that loses this shelf ends, so it never adopts it.
	})
}

// takeOver tells the scheduler of the messages on shelves that have just been claimed. It keeps trying
// until it succeeds, ctx ends or the shelves are lost.
func (s *shelves) takeOver(ctx context.Context, claimed ...*shelf) {
	for pause := retrystore.ClaimDelay; len(claimed) > 0 && wait.Sleep(ctx, pause) == nil; pause = startPause {
		claimed = slices.DeleteFunc(claimed, func(one *shelf) bool { return !one.isHeld() })
		err := s.list(ctx, claimed...)
		if err == nil {
			return
		}
		if ctx.Err() == nil {
			s.run.reportRetryStream("could not list the messages that are set aside, so they wait", err)
		}
	}
}

// list reads the subjects of some shelves, and passes their messages to the scheduler. It sorts them
// across all the shelves, so that a key's messages queue in the stream's order.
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
