package envelope

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
)

// mostTries bounds the races for one subject that a letter may lose.
const mostTries = 100

// Store stores a letter of any size. s is the dead-letter stream, which keeps one message
// for each subject, so the letter replaces any of the same original and consumer. It has a
// new sequence, and so survives a replay that is about to delete the old one.
func (l Letters) Store(ctx context.Context, s *jetstream.Stream, r *Record) error {
	d := destination{format: Letter, stream: l.Name(), subject: l.Letter(r.Origin), parts: l.partsOf(r.Origin)}
	payload, fits := d.whole(s.Client(), r)
	// Most letters are the first of their original. Any other must learn which letter
	// it replaces, since that one may have parts.
	var old *Record
	var expected uint64
	for try := 1; ; try++ {
		var err error
		if fits {
			_, err = d.publish(ctx, s.Client(), payload, &expected)
		} else {
			err = storeInParts(ctx, s, &d, r, expected)
		}
		if err == nil {
			if old != nil {
				_ = l.Release(ctx, s, old) // The letter is safe, and Sweep finds what is left.
			}
			return nil
		}
		if !errors.Is(err, jetstream.ErrWrongLastSeq) || try == mostTries {
			return err
		}
		tried := expected
		if old, expected, err = current(ctx, s, d.subject); err != nil {
			return err
		}
		if expected == tried { // A rival's letter is on its way to the replicas.
			if err := wait.Sleep(ctx, 20*time.Millisecond); err != nil {
				return err
			}
		}
	}
}

// storeInParts checks that no purge of the stream came between the parts and the letter.
func storeInParts(ctx context.Context, s *jetstream.Stream, d *destination, r *Record, expected uint64) error {
	set, err := d.publishInParts(ctx, s, r, &expected)
	if err != nil || len(r.Data) == 0 && r.Header.String() == "" {
		return err
	}
	if _, err := s.GetLastMsg(ctx, partSubject(set, 0), FromLeader); err != nil {
		return fmt.Errorf("confirm its parts: %w", err)
	}
	return nil
}

// current returns the letter on a subject, which is nil if it cannot be read, and its
// sequence, which is 0 if there is none.
func current(ctx context.Context, s *jetstream.Stream, subject string) (*Record, uint64, error) {
	stored, err := s.GetLastMsg(ctx, subject, FromLeader)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	r, _ := Decode(Letter, stored.Data)
	return r, stored.Sequence, nil
}

// Load fills in the Header and Data of a decoded letter, if it is in parts.
func (l Letters) Load(ctx context.Context, s *jetstream.Stream, r *Record) error {
	if !r.InParts() {
		return nil
	}
	return loadParts(ctx, s, l.partsOf(r.Origin), r)
}

// Release removes the parts, if any, of a letter that has been deleted.
func (l Letters) Release(ctx context.Context, s *jetstream.Stream, r *Record) error {
	if !r.InParts() {
		return nil
	}
	return removeSet(ctx, s, l.partsOf(r.Origin)+"."+r.parts.Set)
}

// Sweep removes the parts of at least an age that belong to no letter.
func (l Letters) Sweep(ctx context.Context, s *jetstream.Stream, age time.Duration) error {
	return sweep(ctx, s, l.Parts(), age, func(set string, _ time.Time) (bool, error) {
		dot := strings.LastIndexByte(set, '.')
		key, ours := strings.CutPrefix(set[:dot], l.prefix()+"part.")
		if !ours {
			return true, nil
		}
		r, sequence, err := current(ctx, s, l.prefix()+"letter."+key)
		if r == nil {
			return sequence != 0, err // A letter that we cannot read keeps its parts.
		}
		return r.InParts() && r.parts.Set == set[dot+1:], nil
	})
}
