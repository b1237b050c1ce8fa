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
	// A run begins a new write shelf when the current one holds backlog/shelfDivisor messages, and
	// at least smallestShelf. So a backlog is divided into a few shelves, each small enough for
	// another worker to take over.
	shelfDivisor, smallestShelf = 4, 256
)

// shelves are the shelves that one run owns: its write shelf, the ones that it has filled earlier, and
// the ones that it has adopted from other workers.
type shelves struct {
	run *run
	// renewing is the context of the renewers, the goroutines that run renewLoop. When it ends they
	// release their claims, unless stuck is set.
	renewing context.Context
	end      context.CancelFunc
	renewers sync.WaitGroup
	stuck    atomic.Bool

	// claiming is held while a new write shelf is claimed. It guards refusal, the error of the last try.
	claiming  sync.Mutex
	refusal   error
	refusedAt time.Time

	mu         sync.Mutex
	byNumber   map[int]*shelf
	writeShelf *shelf
	count      int
	// hasRenewer says whether a shelf's renewer is still running. notOwned removes the entries that are false.
	hasRenewer map[string]bool

	// Only adopt uses these. seen has the shelves that it has heard of, and that may not be empty.
	// searchedAt is when it last searched for a shelf without a claim.
	seen       map[string]bool
	searchedAt time.Time
	// asked is a shelf whose owner it has asked to hand it over. It asks for no other until askedUntil.
	asked      string
	askedUntil time.Time
}

func newShelves(r *run) *shelves {
	s := &shelves{run: r, byNumber: make(map[int]*shelf), hasRenewer: make(map[string]bool), seen: make(map[string]bool)}
	s.renewing, s.end = context.WithCancel(context.WithoutCancel(r.requestCtx))
	return s
}

// close gives all shelves up. stuck says that handlers still run.
func (s *shelves) close(stuck bool) {
	s.stuck.Store(stuck)
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.renewers.Wait()
}

// numbered returns nil for a shelf that has been dropped.
func (s *shelves) numbered(number int) *shelf {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byNumber[number]
}

// add takes a shelf that has just been claimed, and renews its claim from now on.
func (s *shelves) add(store *retrystore.Store, name string, claim *retrystore.Claim) *shelf {
	added := &shelf{run: s.run, name: name, store: store, claim: claim, afterCrash: claim.AfterCrash}
	added.feed = feed{source: sched.Shelf, store: store, shelf: added}
	added.updateUntil()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	if added.number, s.byNumber[s.count] = s.count, added; s.renewing.Err() == nil {
		s.hasRenewer[name] = true
		s.renewers.Go(func() {
			added.renewLoop(s.renewing)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.hasRenewer[name] = false
		})
	}
	return added
}

// drop ends all work on a shelf's messages.
func (s *shelves) drop(dropped *shelf) {
	dropped.until.Store(0)
	s.mu.Lock()
	if delete(s.byNumber, dropped.number); s.writeShelf == dropped {
		s.writeShelf = nil
	}
	s.mu.Unlock()
	if s.renewing.Err() != nil {
		return
	}
	if s.run.dispatch.forget(dropped); dropped.isActiveLease() {
		s.run.deactivate()
	}
}

// closeIfEmpty reports whether a shelf has no messages left. If so, nothing more is written to it.
func (s *shelves) closeIfEmpty(open *shelf) bool {
	// Repeated writes make the shelf's count too high, so the scheduler is asked too.
	before := open.messages.Load()
	if before > 0 && !s.run.dispatch.holdsNothing() {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	empty := open.messages.Load() == before
	if empty && s.writeShelf == open {
		s.writeShelf = nil
	}
	return empty
}

// beginWrite returns the write shelf, claiming a new one if need be, and counts one more message on it.
func (s *shelves) beginWrite(ctx context.Context) (*shelf, error) {
	s.claiming.Lock()
	defer s.claiming.Unlock()
	s.mu.Lock()
	needsNew := s.writeShelf == nil || s.writeShelf.messages.Load() >= smallestShelf && s.writeShelf.messages.Load() >= s.backlog()/shelfDivisor
	s.mu.Unlock()
	if needsNew && !s.run.keys.Ordered && time.Since(s.refusedAt) >= reopenEvery {
		if s.refusal = s.claimNew(ctx); s.refusal != nil {
			s.refusedAt = time.Now()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writeShelf == nil {
		return nil, cmp.Or(s.refusal, errShelfLost)
	}
	s.writeShelf.messages.Add(1)
	return s.writeShelf, nil
}

func (s *shelves) claimNew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	store, name := s.run.store.Load(), reprise.NewID()
	claim, err := store.Claim(ctx, name, s.run.id, s.run.claimLease())
	if err == nil {
		own := s.add(store, name, claim)
		own.listed.Store(true)
		s.setWriteShelf(own)
	}
	return err
}

// backlog returns the number of messages on all shelves. It needs mu.
func (s *shelves) backlog() (messages int64) {
	for _, owned := range s.byNumber {
		messages += max(owned.messages.Load(), 0)
	}
	return messages
}

// offerOf returns what to tell other workers about handing a shelf over. The write shelf is not offered,
// and an ordered run offers none, since it needs them all.
func (s *shelves) offerOf(owned *shelf) retrystore.Offer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if owned == s.writeShelf || s.run.keys.Ordered || !owned.listed.Load() {
		return retrystore.Offer{}
	}
	return retrystore.Offer{Messages: int(owned.messages.Load()), Backlog: int(s.backlog())}
}

func (s *shelves) setWriteShelf(owned *shelf) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writeShelf = s.byNumber[owned.number]
}
