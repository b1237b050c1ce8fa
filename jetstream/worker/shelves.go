package worker

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

const (
	// A worker begins a new shelf when its own has a shelfShare of its backlog, and at least smallestShelf
	// messages. So a backlog comes in pieces, few and small enough for other workers to take some over.
	shelfShare, smallestShelf = 4, 256
)

// shelves are those that one run owns: its own, which it writes to, those that it has filled,
// and those that it has adopted from other workers.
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
	// kept says whether a shelf's keeper is still at work. adopt takes out those that are not.
	kept map[string]bool

	// These are adopt's alone. seen has the shelves that it has heard of, and that may not be empty.
	seen    map[string]bool
	strayAt time.Time
	// asked is the shelf that it waits for its owner to hand over, until askedUntil.
	asked      string
	askedUntil time.Time
}

func newShelves(r *run) *shelves {
	s := &shelves{run: r, byNumber: make(map[int]*shelf), kept: make(map[string]bool), seen: make(map[string]bool)}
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
	added := &shelf{run: s.run, name: name, store: store, claim: claim, afterCrash: claim.AfterCrash}
	added.feed = feed{source: sched.Shelf, store: store, shelf: added}
	added.noteClaim()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	if added.number, s.byNumber[s.count] = s.count, added; s.keeping.Err() == nil {
		s.kept[name] = true
		s.keepers.Go(func() {
			added.keep(s.keeping)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.kept[name] = false
		})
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
	needsNew := s.own == nil || s.own.messages.Load() >= smallestShelf && s.own.messages.Load() >= s.backlog()/shelfShare
	s.mu.Unlock()
	if needsNew && !s.run.keys.Ordered && time.Since(s.refusedAt) >= reopenEvery {
		if s.refusal = s.claimNew(ctx); s.refusal != nil {
			s.refusedAt = time.Now()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.own == nil {
		return nil, cmp.Or(s.refusal, errShelfLost)
	}
	s.own.messages.Add(1)
	return s.own, nil
}

func (s *shelves) claimNew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	store, name := s.run.store.Load(), reprise.NewID()
	claim, err := store.Claim(ctx, name, s.run.id, s.run.claimLease())
	if err == nil {
		own := s.add(store, name, claim)
		own.listed.Store(true)
		s.makeOwn(own)
	}
	return err
}

// backlog needs mu.
func (s *shelves) backlog() (messages int64) {
	for _, owned := range s.byNumber {
		messages += max(owned.messages.Load(), 0)
	}
	return messages
}

// offerOf offers each shelf but the one that is written to. An ordered run must have them all.
func (s *shelves) offerOf(owned *shelf) retrystore.Offer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if owned == s.own || s.run.keys.Ordered || !owned.listed.Load() {
		return retrystore.Offer{}
	}
	return retrystore.Offer{Messages: int(owned.messages.Load()), Backlog: int(s.backlog())}
}

func (s *shelves) makeOwn(own *shelf) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.own = s.byNumber[own.number]
}
