package worker

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

const (
	// Every adoptEvery a worker looks at so many of the other workers' claims, chosen at random.
	adoptEvery, claimsAtOnce = time.Second, 4
	// strayEvery is the time between two looks for a shelf without a claim, which can take the server some 10 ms.
	strayEvery = 30 * time.Second
	// adoptAtOnce is how many messages the scheduler takes without releasing its lock.
	adoptAtOnce = 1024
)

// shelves are those that one run owns: its own, which it claims when it first sets a message
// aside, and those that it has adopted from workers that have stopped or died.
type shelves struct {
	run *run
	// keeping ends the keepers, which then release their claims unless stuck is set.
	keeping context.Context
	end     context.CancelFunc
	keepers sync.WaitGroup
	stuck   atomic.Bool

	// claiming is held while the own shelf is claimed. It guards the last refusal.
	claiming  sync.Mutex
	refusal   error
	refusedAt time.Time

	mu       sync.Mutex
	byNumber map[int]*shelf
	own      *shelf
	count    int

	// These are adopt's alone. seen has the shelves that it has heard of, and that may not be empty.
	seen    map[string]bool
	strayAt time.Time
}

func newShelves(r *run) *shelves {
	s := &shelves{run: r, byNumber: make(map[int]*shelf), seen: make(map[string]bool)}
	s.keeping, s.end = context.WithCancel(context.WithoutCancel(r.settling))
	return s
}

// close gives all shelves up. stuck says that handlers still run.
func (s *shelves) close(stuck bool) {
	s.stuck.Store(stuck)
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.keepers.Wait()
}

// numbered returns nil for a shelf that has been dropped.
func (s *shelves) numbered(number int) *shelf {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byNumber[number]
}

// add takes a shelf that has just been claimed, and keeps its claim from now on.
func (s *shelves) add(store *retrystore.Store, name string, claim *retrystore.Claim) *shelf {
	added := &shelf{shelves: s, name: name, store: store, claim: claim}
	if added.feed = (feed{source: sched.Shelf, store: store, shelf: added}); claim.AfterCrash {
		added.suspected = make(map[string]int)
	}
	added.noteClaim()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	if added.number, s.byNumber[s.count] = s.count, added; s.keeping.Err() == nil {
		s.keepers.Go(func() { added.keep(s.keeping) })
	}
	return added
}

// drop ends all work on a shelf's messages.
func (s *shelves) drop(dropped *shelf) {
	dropped.until.Store(0)
	s.mu.Lock()
	if delete(s.byNumber, dropped.number); s.own == dropped {
		s.own = nil
	}
	s.mu.Unlock()
	if s.keeping.Err() != nil {
		return
	}
	if s.run.dispatch.forget(dropped); dropped.isActiveLease() {
		s.run.depose()
	}
}

// closeIfEmpty reports whether nothing is left of a shelf. Nothing is then written to it any more.
func (s *shelves) closeIfEmpty(open *shelf) bool {
	// The count is too high after repeated writes, which the scheduler's own is not.
	before := open.messages.Load()
	if before > 0 && !s.run.dispatch.isQuiet() {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	empty := open.messages.Load() == before
	if empty && s.own == open {
		s.own = nil
	}
	return empty
}

// beginWrite returns the run's own shelf, and counts a message for it.
func (s *shelves) beginWrite(ctx context.Context) (*shelf, error) {
	s.claiming.Lock()
	defer s.claiming.Unlock()
	s.mu.Lock()
	own := s.own
	if own != nil {
		own.messages.Add(1)
	}
	s.mu.Unlock()
	switch {
	case own != nil:
		return own, nil
	case s.run.keys.Ordered:
		return nil, errShelfLost
	case time.Since(s.refusedAt) < reopenEvery:
		return nil, s.refusal
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	store, name := s.run.store.Load(), reprise.NewID()
	claim, err := store.Claim(ctx, name, s.run.id, s.run.claimLease())
	if err != nil {
		s.refusal, s.refusedAt = err, time.Now()
		return nil, err
	}
	own = s.add(store, name, claim)
	own.messages.Add(1)
	own.listed.Store(true)
	s.makeOwn(own)
	return own, nil
}

func (s *shelves) makeOwn(own *shelf) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.own = s.byNumber[own.number]
}

// watch adopts the shelves that other workers leave, until ctx ends.
func (s *shelves) watch(ctx context.Context) {
	defer s.run.engine.EnterLoop()()
	for s.adopt(ctx, claimsAtOnce); wait.Sleep(ctx, adoptEvery) == nil; {
		s.adopt(ctx, claimsAtOnce)
	}
}

// adopt tries to claim at most so many of the shelves that are not this run's.
func (s *shelves) adopt(ctx context.Context, most int) {
	r, store := s.run, s.run.store.Load()
	if store == nil || !store.MayHaveShelves() || !r.engine.Online() || r.dispatch.isIdleStandby() {
		return
	}
	names, err := s.othersShelves(ctx, store)
	rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	var listing sync.WaitGroup
	for _, name := range names[:min(len(names), most)] {
		claim, refusal := store.Claim(ctx, name, r.id, r.claimLease())
		if refusal == nil {
			adopted := s.add(store, name, claim)
			listing.Go(func() { adopted.takeOver(ctx) })
		} else if !errors.Is(refusal, retrystore.ErrClaimed) {
			err = refusal
		}
	}
	if listing.Wait(); err != nil && ctx.Err() == nil {
		r.reportShelves("does not let this worker take over the messages that others have set aside", err)
	}
}

func (s *shelves) othersShelves(ctx context.Context, store *retrystore.Store) ([]string, error) {
	claimed, err := store.ClaimedShelves(ctx)
	if err != nil {
		return nil, err
	}
	if time.Since(s.strayAt) >= strayEvery {
		oldest, err := store.OldestShelf(ctx)
		if err != nil {
			return nil, err
		}
		if oldest == "" || s.seen[oldest] || slices.Contains(claimed, oldest) {
			s.strayAt = time.Now()
		} else {
			s.seen[oldest] = true
		}
	}
	for name := range s.seen {
		if !slices.Contains(claimed, name) {
			if empty, err := store.IsEmpty(ctx, name); empty && err == nil {
				delete(s.seen, name)
			}
		}
	}
	for _, name := range claimed {
		s.seen[name] = true
	}
	others := maps.Clone(s.seen)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, owned := range s.byNumber {
		delete(others, owned.name)
	}
	if s.run.keys.Ordered {
		delete(others, envelope.OrderedShelf) // To lose that one ends the run.
	}
	return slices.Collect(maps.Keys(others)), nil
}

// takeOver tells the scheduler of the messages on a shelf that has just been claimed. It
// keeps trying until ctx ends or the shelf is lost.
func (s *shelf) takeOver(ctx context.Context) {
	defer s.run.engine.EnterLoop()()
	for pause := retrystore.ClaimDelay; wait.Sleep(ctx, pause) == nil && s.isHeld(); pause = startPause {
		err := s.list(ctx)
		if err == nil {
			s.listed.Store(true)
			return
		}
		if ctx.Err() == nil {
			s.run.reportShelves("does not list the messages that are set aside, so those wait", err)
		}
	}
}

func (s *shelf) list(ctx context.Context) error {
	var refs []sched.Ref
	if err := s.store.ListShelf(ctx, s.name, func(p envelope.Place) { refs = append(refs, s.refOf(p)) }); err != nil {
		return err
	}
	slices.SortFunc(refs, func(a, b sched.Ref) int { return cmp.Compare(a.Sequence, b.Sequence) })
	s.messages.Add(int64(len(refs)))
	for some := range slices.Chunk(refs, adoptAtOnce) {
		s.run.dispatch.event(func(now clock.Instant) {
			for _, ref := range some {
				s.run.dispatch.sched.Adopt(ref, now)
			}
		})
	}
	return nil
}
