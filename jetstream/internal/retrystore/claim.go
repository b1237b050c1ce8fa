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

// ClaimDelay is how long a worker waits between claiming a shelf and first using it. So an owner
// that reads its own claim knows that nobody else will use the shelf for the next ClaimDelay. This
// lets the owner keep working while the storage is too full to store a renewal.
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
	// AskedBy is a worker that has asked for the shelf. If it is set in a released claim, only that
	// worker can claim the shelf until Lease has passed.
	AskedBy string `json:"asked_by,omitempty"`
}

// Offer is an owner's offer to hand a shelf to another worker. The zero value is no offer.
type Offer struct {
	// Messages is about how many messages the shelf holds. Backlog is the same for all the owner's
	// shelves together.
	Messages int `json:"messages,omitempty"`
	Backlog  int `json:"backlog,omitempty"`
}

// Evens reports whether moving the shelf would even out the load: a worker with the given backlog
// would still have no more messages than the owner afterwards.
func (o Offer) Evens(backlog int) bool {
	return o.Messages > 0 && backlog+o.Messages <= o.Backlog-o.Messages
}

// Claim is one worker's lease on a shelf. It is not safe for concurrent use.
type Claim struct {
	store *Store
	shelf string
	claim claim
	// sequence is the stream sequence of the stored claim, or 0 if there is none.
	sequence uint64
	unstored bool

	// Until is the local time up to which no other worker uses the shelf.
	Until time.Time
	// AfterCrash is true if the previous owner did not release the shelf.
	AfterCrash bool
	// Offer is stored with each renewal. AskedBy is the worker that had asked for the shelf at the
	// last renewal, if any.
	Offer   Offer
	AskedBy string
	// rival is the other worker's claim, if Store.Claim failed with ErrClaimed.
	rival claim
}

// Claim takes a shelf that is new or released, or whose lease has ended. Unless the shelf is new,
// the caller must not use it until ClaimDelay has passed. With the error [ErrClaimed] it still
// returns a Claim, on which only [Claim.Ask] may be called.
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
			c.rival = last
			return c, ErrClaimed
		}
	}
	// The write goes on for a moment after ctx has ended. A stopping worker must learn that its
	// claim was stored, or nobody would release it.
	writing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(ClaimDelay, cancel) })()
	switch err = c.write(writing, c.claim); {
	case !LacksRoom(err):
	case last.Owner == owner: // Nobody else has had it since.
		c.Until, err = asked.Add(ClaimDelay), nil
	case last.Owner == "" && stored != nil:
		// Removing a released claim makes room for the new one. An expired claim must stay: its
		// owner may be alive, and unable to renew it for the same lack of room.
		if err = c.Remove(ctx); err == nil {
			err = c.write(ctx, c.claim)
		}
	}
	return c, err
}

// DoWithout lets a worker use a shelf although there was no room to store the claim, because
// finishing the shelf's messages may be the only way to free room. Other workers can do the same,
// and the messages then run twice. Renew stores the claim as soon as there is room, or fails if
// another worker has stored its claim first.
func (c *Claim) DoWithout() { c.unstored, c.Until = true, time.Now().Add(c.claim.Lease) }

// Ask asks the owner to hand over the shelf, after [Store.Claim] has failed with [ErrClaimed]. It
// asks only if the owner offers the shelf, nobody else has asked, and the move would even out their
// backlogs. It reports whether the request was stored.
func (c *Claim) Ask(ctx context.Context, backlog int) bool {
	asking := c.rival // Its lease is what is left of the owner's.
	asking.AskedBy = c.claim.Owner
	return c.rival.AskedBy == "" && c.rival.Evens(backlog) && c.write(ctx, asking) == nil
}

// Renew extends Until, or fails with [ErrClaimed] if the shelf is lost. If it fails for lack of
// room, it still extends Until by a little: see [ClaimDelay].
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

// Release gives up the shelf at once. If a worker has asked for the shelf, it is reserved for that
// worker for a few seconds.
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

// Remove deletes the stored claim, as for a shelf that is empty. It does not delete a later claim
// by another worker.
func (c *Claim) Remove(ctx context.Context) error {
	_, err := c.store.stream.Purge(ctx, &jetstream.PurgeOptions{Subject: c.store.names.Claim(c.shelf), Before: c.sequence + 1})
	if err == nil {
		c.sequence = 0
	}
	return err
}

// read returns the shelf's current claim and its message. The message is nil if there is no claim.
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
