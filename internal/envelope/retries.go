package envelope

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/jetstream"
)

// Park stores a record that becomes due at a time, in place of any that waits for the
// same original. One that does not fit in one message fails with ErrTooLarge, and nothing
// is sent: a schedule can be replaced at any time, so it must own no parts.
func (r Retries) Park(ctx context.Context, js *jetstream.Client, record *Record, at time.Time) error {
	subject, payload := r.Schedule(record.Origin), Encode(Retry, record)
	if limit := room(js, subject); len(payload) > limit {
		return fmt.Errorf("%w: %d bytes, and there is room for %d", ErrTooLarge, len(payload), limit)
	}
	_, err := js.Publish(ctx, subject, payload, &jetstream.PublishOptions{
		ExpectStream: r.Name(), Schedule: &jetstream.Schedule{Target: r.Due(), At: at},
	})
	return err
}

// Enqueue stores a record of any size that is due at once. s is the retry stream, which
// drops a second record with the same id within its duplicate window.
func (r Retries) Enqueue(ctx context.Context, s *jetstream.Stream, record *Record, id string) (err error) {
	d := destination{format: Retry, stream: r.Name(), subject: r.Due(), parts: r.partsOf(record.Origin), id: id}
	if payload, fits := d.whole(s.Client(), record); fits {
		_, err = d.publish(ctx, s.Client(), payload, nil)
	} else {
		_, err = d.publishInParts(ctx, s, record, nil)
	}
	return err
}

// Load turns the payload of a due message into the original, whatever its size. Only one
// that is in parts takes requests. After an error the due message must be kept.
//
// A handler sees due.With(record.Content(), record.Metadata(due.Metadata())).
func (r Retries) Load(ctx context.Context, js *jetstream.Client, payload []byte) (*Record, error) {
	record, err := Decode(Retry, payload)
	if err != nil || !record.InParts() {
		return record, err
	}
	s, err := js.Stream(ctx, r.Name())
	if err != nil {
		return nil, err
	}
	if err := loadParts(ctx, s, r.partsOf(record.Origin), record); err != nil {
		return nil, err
	}
	return record, nil
}

// Release removes the parts of a record from Load, and any that a crash left behind. Call
// it once the server has confirmed the ack or the TERM of the due message. It does
// nothing unless the record is InParts.
func (r Retries) Release(ctx context.Context, js *jetstream.Client, record *Record) error {
	if !record.InParts() {
		return nil
	}
	s, err := js.Stream(ctx, r.Name())
	if err != nil {
		return err
	}
	if err := removeSet(ctx, s, r.partsOf(record.Origin)+"."+record.parts.Set); err != nil {
		return err
	}
	return r.Sweep(ctx, s, OrphanAge)
}

// Sweep removes the parts that are older, by age, than both the present and every due message.
func (r Retries) Sweep(ctx context.Context, s *jetstream.Stream, age time.Duration) error {
	return sweep(ctx, s, r.Parts(), age, func(_ string, stored time.Time) (bool, error) {
		oldest, err := s.GetNextMsg(ctx, r.Due(), 1, FromLeader)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return false, nil
		}
		return err != nil || oldest.Time.Sub(stored) < age, err
	})
}
