package worker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

const (
	// The lease of a shelf, or of shared permits, is as long as that of the consumer's deliveries,
	// but within these bounds.
	shortestClaim, longestClaim = time.Second, 30 * time.Second
	// renewEvery is the longest time between two renewals of a claim. renewAgain is the pause
	// after a renewal has failed.
	renewEvery, renewAgain = 2 * time.Second, retrystore.ClaimDelay / 5
)

var errShelfLost = errors.New("worker: the lease on the messages that are set aside has ended")

// shelf is a part of the retry stream that holds messages which are set aside. This run owns it for as
// long as it renews its claim, a lease that is stored in the retry stream too.
type shelf struct {
	run    *run
	number int
	name   string
	store  *retrystore.Store
	claim  *retrystore.Claim // Only renewLoop uses it, once that has started.
	feed   feed

	// until is the clock.Instant at which the claim ends, or 0 once the shelf is dropped.
	until atomic.Int64
	// messages is an upper bound of the shelf's messages that the scheduler knows of, or that are being written.
	messages atomic.Int64
	// listed says that the scheduler knows of all messages that were on the shelf when it was claimed.
	listed atomic.Bool

	// afterCrash says that the shelf's last owner died. A message on a shelf has no delivery count to
	// show that it was running then. Those that were running are among the first of their keys, so
	// suspects counts for each key how many of its next messages get crash markers.
	afterCrash bool
	suspectsMu sync.Mutex
	suspects   map[string]int
}

func (r *run) claimLease() time.Duration {
	return min(max(r.consumer.CachedInfo().Config.Lease(1), shortestClaim), longestClaim)
}

func (s *shelf) timeLeft() time.Duration { return clock.Instant(s.until.Load()).Sub(s.run.clock.Now()) }

func (s *shelf) isHeld() bool { return s.timeLeft() > 0 }

func (s *shelf) refOf(p envelope.Place) sched.Ref {
	return sched.Ref{Queue: unique.Make(sched.Queue{Shelf: s.number, Key: p.Key}), ID: sched.ID{Sequence: p.Sequence, Born: p.Born}}
}

func (s *shelf) placeOf(ref sched.Ref) envelope.Place {
	return envelope.Place{Shelf: s.name, Key: ref.Queue.Value().Key, Sequence: ref.Sequence, Born: ref.Born}
}

// suspect has one more of a key's next messages get a crash marker, up to as many as can have been running.
func (s *shelf) suspect(key string) {
	s.suspectsMu.Lock()
	defer s.suspectsMu.Unlock()
	if s.suspects == nil {
		s.suspects = make(map[string]int)
	}
	s.suspects[key] = min(s.suspects[key]+1, s.run.cfg.Concurrency)
}

// takeSuspect reports whether the next message of a key may have killed the shelf's last owner, and
// counts that message off.
func (s *shelf) takeSuspect(key string) bool {
	s.suspectsMu.Lock()
	defer s.suspectsMu.Unlock()
	left := s.suspects[key]
	if left > 1 {
		s.suspects[key]--
	} else {
		delete(s.suspects, key)
	}
	return left > 0
}

// isActiveLease reports whether the shelf's claim makes this run the active one of an ordered consumer.
func (s *shelf) isActiveLease() bool { return s.run.keys.Ordered && s.name == envelope.OrderedShelf }

// renewLoop renews the claim until ctx ends, or the shelf is lost, empty or needed by another worker.
func (s *shelf) renewLoop(ctx context.Context) {
	defer s.run.engine.EnterLoop()()
	every, wasStandby := min(s.run.claimLease()/4, renewEvery), false
	for pause := every; wait.Sleep(ctx, min(pause, s.timeLeft()/2)) == nil; {
		switch err := s.renew(ctx); {
		case ctx.Err() != nil:
			continue
		case errors.Is(err, retrystore.ErrClaimed), !s.isHeld():
			s.run.shelves.drop(s)
			s.run.reportRetryStream("has not renewed this worker's lease on its set-aside messages in time, so the worker leaves them to the next owner", err)
			if s.isActiveLease() { // In a full account, only a release lets another run take over.
				<-ctx.Done()
				s.giveUp()
			}
			return
		case err != nil:
			s.run.reportRetryStream("could not renew this worker's lease on its set-aside messages", err)
			pause = renewAgain
		default:
			pause = every
		}
		standby := s.run.dispatch.isIdleStandby()
		neededElsewhere := standby && wasStandby || s.claim.AskedBy != ""
		if s.listed.Load() && !s.isActiveLease() && (s.run.shelves.closeIfEmpty(s) || neededElsewhere && s.run.dispatch.forgetIfIdle(s)) {
			break
		}
		wasStandby = standby
	}
	s.giveUp()
}

func (s *shelf) renew(ctx context.Context) error {
	if !s.isHeld() {
		return errShelfLost
	}
	ctx, cancel := context.WithTimeout(ctx, min(lookupTime, s.timeLeft()))
	defer cancel()
	s.claim.Offer = s.run.shelves.offerOf(s)
	err := s.claim.Renew(ctx)
	if s.isHeld() { // Once the claim has been seen to lapse, it stays lapsed.
		s.updateUntil()
	}
	return err
}

// updateUntil sets s.until from the claim.
func (s *shelf) updateUntil() {
	// The margin gives handlers time to return, and allows for differences between clocks.
	until := s.run.clock.At(s.claim.Until).Add(-min(time.Until(s.claim.Until)/8, time.Second))
	if s.until.Store(max(int64(until), s.until.Load())); s.isActiveLease() {
		s.run.dispatch.event(func(clock.Instant) { s.run.dispatch.sched.ActiveUntil(clock.Instant(s.until.Load())) })
	}
}

// giveUp lets other workers have the shelf at once, unless a handler may still be at work on one of its messages.
func (s *shelf) giveUp() {
	if s.run.shelves.drop(s); s.run.shelves.stuck.Load() || !s.run.engine.Online() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.run.requestCtx), lookupTime)
	defer cancel()
	// The claim of the ordered shelf is released and never removed. In a full account, the room that it
	// takes is what lets the next claim be stored.
	if !s.isActiveLease() && (s.messages.Load() <= 0 || s.run.dispatch.holdsNothing()) {
		if empty, err := s.store.IsEmpty(ctx, s.name); empty && err == nil && s.claim.Remove(ctx) == nil {
			return
		}
	}
	_ = s.claim.Release(ctx) // Or its lease ends.
}
