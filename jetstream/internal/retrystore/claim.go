package retrystore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// ClaimDelay is how long a worker waits between its claim of a shelf and its first use of
// it. For so long after a read that shows its own claim, an owner therefore knows that nobody
// else uses the shelf. That keeps it at work while the storage has no room for a renewal.
const ClaimDelay = 400 * time.Millisecond

// ErrClaimed reports a shelf that another worker owns.
var ErrClaimed = errors.New("reprise: another worker owns the shelf")

// claim is the stored form of a lease on a shelf.
type claim struct {
	// Owner is empty once the shelf has been released.
	Owner string `json:"owner"`
	// Lease counts from when the stream stored the claim.
	Lease time.Duration `json:"lease_ns"`
	Offer
	// AskedBy is a worker that would like to have the shelf. Once it is released, no other can claim it for Lease.
	AskedBy string `json:"asked_by,omitempty"`
}

// Offer says that the owner would hand a shelf over. The zero value says that it would not.
type Offer struct {
	// Messages is about how many the shelf holds, and Backlog how many all the owner's shelves do.
	Messages int `json:"messages,omitempty"`
	Backlog  int `json:"backlog,omitempty"`
}

// Evens reports whether a worker with this backlog would still have no more than the owner if it took the shelf.
func (o Offer) Evens(backlog int) bool {
	return o.Messages > 0 && backlog+o.Messages <= o.Backlog-o.Messages
}

// Claim is one worker's lease on a shelf. It is for one goroutine.
type Claim struct {
	store *Store
	shelf string
	claim claim
	// sequence is that of the stored claim, or 0 if there is none.
	sequence uint64
	unstored bool

	// Until is the local time up to which no other worker uses the shelf.
	Until time.Time
	// AfterCrash says that the last owner has not released the shelf.
	AfterCrash bool
	// Offer goes with each renewal. AskedBy is who has asked for the shelf, as far as the last renewal has seen.
	Offer   Offer
	AskedBy string
	// last is another worker's claim, which has kept this one from being made.
	last claim
}

// Claim takes a shelf that is new, released or whose lease has ended. Unless the shelf is new, it must
// not be used until ClaimDelay has passed. If it fails with [ErrClaimed], the result is good only for Ask.
func (s *Store) Claim(ctx context.Context, shelf, owner string, lease time.Duration) (*Claim, error) {
	c := &Claim{store: s, shelf: shelf, claim: claim{Owner: owner, Lease: lease}}
	asked := time.Now()
	last, stored, err := c.read(ctx)
	if err != nil {
		return nil, err
	}
	if stored != nil {
		c.sequence, c.AfterCrash = stored.Sequence, last.Owner != ""
		last.Lease -= s.Now().Sub(stored.Time)
		if entitled := cmp.Or(last.Owner, last.AskedBy, owner); entitled != owner && last.Lease > 0 {
			c.last = last
			return c, ErrClaimed
		}
	}
	// A worker that stops must still hear that the claim is its own, or nobody would release it.
	writing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(ClaimDelay, cancel) })()
	switch err = c.write(writing, c.claim); {
	case !LacksRoom(err):
	case last.Owner == owner: // Nobody else has had it since.
		c.Until, err = asked.Add(ClaimDelay), nil
	case last.Owner == "" && stored != nil:
		// A released claim makes room for the new one. One that has only expired may be that of
		// a live owner, who could not renew it either.
		if err = c.Remove(ctx); err == nil {
			err = c.write(ctx, c.claim)
		}
	}
	return c, err
}

// DoWithout lets a worker use a shelf whose claim has found no room, since only finishing its
// messages may make any. Other workers can do the same, and the messages then run twice. Renew
// stores the claim as soon as there is room, or fails because another worker has stored its own.
func (c *Claim) DoWithout() { c.unstored, c.Until = true, time.Now().Add(c.claim.Lease) }

// Ask asks the owner for a shelf whose claim has just been refused, if it offers the shelf and
// that would even out their backlogs. It reports whether it has asked.
func (c *Claim) Ask(ctx context.Context, backlog int) bool {
	asking := c.last // Its lease is what is left of the owner's.
	asking.AskedBy = c.claim.Owner
	return c.last.AskedBy == "" && c.last.Evens(backlog) && c.write(ctx, asking) == nil
}

// Renew extends Until, or fails with [ErrClaimed] if the shelf is lost. If it fails for lack
// of room, it has extended Until by a little all the same.
func (c *Claim) Renew(ctx context.Context) error {
	c.claim.Offer, c.AskedBy = c.Offer, ""
	err := c.write(ctx, c.claim)
	if !errors.Is(err, ErrClaimed) && !LacksRoom(err) {
		return err
	}
	if c.unstored && LacksRoom(err) {
		c.DoWithout()
		return err
	}
	asked := time.Now()
	last, stored, readErr := c.read(ctx)
	switch {
	case readErr != nil:
		return readErr
	case last.Owner != c.claim.Owner:
		return ErrClaimed
	}
	if until := asked.Add(ClaimDelay); until.After(c.Until) {
		c.Until = until
	}
	// Someone has asked for the shelf, or an earlier renewal was stored and its answer lost.
	if c.sequence, c.AskedBy = stored.Sequence, last.AskedBy; errors.Is(err, ErrClaimed) {
		if err = c.write(ctx, c.claim); errors.Is(err, ErrClaimed) {
			return nil // The next renewal finds out why.
		}
	}
	return err
}

// Release lets another worker have the shelf at once. For a few seconds, only one that has asked for it may.
func (c *Claim) Release(ctx context.Context) error {
	const reserved = 3 * time.Second
	err := c.write(ctx, claim{AskedBy: c.AskedBy, Lease: reserved})
	if LacksRoom(err) && !c.unstored {
		return c.Remove(ctx) // That also makes room for the next claim.
	} else if !errors.Is(err, ErrClaimed) {
		return err
	}
	last, stored, err := c.read(ctx)
	if err != nil || last.Owner != c.claim.Owner {
		return cmp.Or(err, ErrClaimed)
	}
	c.sequence = stored.Sequence
	return c.write(ctx, claim{})
}

// Remove ends the claim on a shelf that is empty. It spares a later claim of another worker.
func (c *Claim) Remove(ctx context.Context) error {
	_, err := c.store.stream.Purge(ctx, &jetstream.PurgeOptions{Subject: c.store.names.Claim(c.shelf), Before: c.sequence + 1})
	if err == nil {
		c.sequence = 0
	}
	return err
}

// read returns a nil message if the shelf has no claim.
func (c *Claim) read(ctx context.Context) (last claim, stored *jetstream.StoredMsg, err error) {
	stored, err = c.store.stream.GetLastMsg(ctx, c.store.names.Claim(c.shelf), recordstream.FromLeader)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return claim{}, nil, nil
	} else if err != nil {
		return claim{}, nil, err
	}
	if err := json.Unmarshal(stored.Data, &last); err != nil {
		return claim{}, nil, fmt.Errorf("%w: the claim on %s: %w", envelope.ErrDamaged, stored.Subject, err)
	}
	return last, stored, nil
}

func (c *Claim) write(ctx context.Context, next claim) error {
	payload, _ := json.Marshal(next) // A string and an integer always encode.
	o, asked := replacing(), time.Now()
	o.ExpectLastSubjectSeq = new(c.sequence)
	stored, err := c.store.stream.Publish(ctx, c.store.names.Claim(c.shelf), payload, &o, true)
	if errors.Is(err, jetstream.ErrWrongLastSeq) {
		return ErrClaimed
	} else if err == nil {
		c.sequence, c.Until, c.unstored = stored.Sequence, asked.Add(next.Lease), false
	}
	return err
}
