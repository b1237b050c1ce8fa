package retrystore

import (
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
}

// Claim is one worker's lease on a shelf. It is for one goroutine.
type Claim struct {
	store *Store
	shelf string
	claim claim
	// sequence is that of the stored claim, or 0 if there is none.
	sequence uint64

	// Until is the local time up to which no other worker uses the shelf.
	Until time.Time
	// AfterCrash says that the last owner has not released the shelf.
	AfterCrash bool
}

// Claim takes a shelf that is new, released or whose lease has ended. Otherwise it fails with
// [ErrClaimed]. Unless the shelf is new, it must not be used until ClaimDelay has passed.
func (s *Store) Claim(ctx context.Context, shelf, owner string, lease time.Duration) (*Claim, error) {
	c := &Claim{store: s, shelf: shelf, claim: claim{owner, lease}}
	last, stored, err := c.read(ctx)
	if err != nil {
		return nil, err
	}
	if stored != nil {
		if last.Owner != "" && last.Owner != owner && s.Now().Sub(stored.Time) < last.Lease {
			return nil, ErrClaimed
		}
		c.sequence, c.AfterCrash = stored.Sequence, last.Owner != ""
	}
	if err = c.write(ctx, c.claim); LacksRoom(err) && stored != nil {
		// The old claim makes room for the new one. Whoever then writes first has the shelf.
		if err = c.Remove(ctx); err == nil {
			err = c.write(ctx, c.claim)
		}
	}
	return c, err
}

// Renew extends Until, or fails with [ErrClaimed] if the shelf is lost. If it fails for lack
// of room, it has extended Until by a little all the same.
func (c *Claim) Renew(ctx context.Context) error {
	err := c.write(ctx, c.claim)
	if !errors.Is(err, ErrClaimed) && !LacksRoom(err) {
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
	if c.sequence = stored.Sequence; errors.Is(err, ErrClaimed) {
		return nil // An earlier renewal was stored, and its answer lost.
	}
	return err
}

// Release lets another worker have the shelf at once.
func (c *Claim) Release(ctx context.Context) error { return c.write(ctx, claim{Lease: c.claim.Lease}) }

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
		c.sequence, c.Until = stored.Sequence, asked.Add(next.Lease)
	}
	return err
}
