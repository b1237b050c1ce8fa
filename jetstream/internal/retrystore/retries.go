package retrystore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// LongestWait is the longest delay of a retry. The server counts time in nanoseconds since 1970, in
// 64 bits. A due time beyond that range would wrap around and be due at once.
const LongestWait = 100 * 365 * 24 * time.Hour

// ErrNoRoom reports a write that the stream's limits or settings have no safe room for.
var ErrNoRoom = recordstream.ErrFull

// LacksRoom reports whether a write was refused for a reason that trying again will not change: it
// needs free storage or a different limit.
func LacksRoom(err error) bool {
	_, refused := errors.AsType[*jetstream.APIError](err)
	return refused && !jetstream.IsTransient(err) || errors.Is(err, ErrNoRoom) || errors.Is(err, recordstream.ErrAccountFull)
}

// Park stores a record of any size as a schedule, which falls due at the local time from plus
// delay. It replaces any parked retry of the same original.
func (s *Store) Park(ctx context.Context, r *envelope.Record, from time.Time, delay time.Duration) error {
	if obstacle := Obstacle(&s.Info().Config); obstacle != "" {
		return fmt.Errorf("%w: it has %s", ErrNoRoom, obstacle)
	}
	due := s.clock.At(from).Add(min(delay, LongestWait))
	stored, err := s.put(ctx, r, &recordstream.Write{
		Format: envelope.Retry, Subject: s.names.Schedule(r.Origin), Set: s.names.Set,
		Options: jetstream.PublishOptions{Schedule: &jetstream.Schedule{Target: s.names.Due(), At: due}},
	})
	if err == nil {
		s.probes.add(stored.Sequence, due, delay)
	}
	return err
}

// Enqueue stores a record of any size that is due at once. If id is not empty, the stream drops a
// second record with the same id within its duplicate window. queued, if not nil, is called when
// the record has been queued on the connection.
func (s *Store) Enqueue(ctx context.Context, r *envelope.Record, id string, queued func()) error {
	if cfg := &s.Info().Config; cfg.MaxMsgsPerSubject > 0 && !cfg.DiscardNewPerSubject {
		return fmt.Errorf("%w: it has %s", ErrNoRoom, perSubjectObstacle)
	}
	_, err := s.put(ctx, r, &recordstream.Write{
		Format: envelope.Retry, Subject: s.names.Due(), Set: s.names.Set, Options: jetstream.PublishOptions{ID: id}, Queued: queued,
	})
	return err
}

func (s *Store) put(ctx context.Context, r *envelope.Record, w *recordstream.Write) (stored jetstream.PubAck, err error) {
	err = s.write(ctx, r.Size()+len(r.Subject)+r.HistorySize(), func() (err error) {
		stored, err = s.stream.Put(ctx, r, w)
		return err
	})
	return stored, err
}

// write calls publish, which stores about size bytes. It fails instead during an outage of the
// stream, or if the write would use the account's storage that is kept free for leases.
func (s *Store) write(ctx context.Context, size int, publish func() error) error {
	return s.outage.guard(func() error {
		const headAndSubject = 600
		if s.headroom != nil {
			if err := s.headroom.Spend(ctx, s.stream, size+headAndSubject); err != nil {
				return err
			}
		}
		return publish()
	})
}

// Load decodes the payload of a due message, and reads the record's parts if it has any. After an
// error the caller must leave the due message stored.
func (s *Store) Load(ctx context.Context, payload []byte) (*envelope.Record, error) {
	r, err := envelope.Decode(envelope.Retry, payload)
	if err != nil || r.Parts == nil {
		return r, err
	}
	return r, s.stream.Load(ctx, r, s.names.Set(r.Origin, r.Parts))
}

// RemoveParts removes the parts of a record from Load. Call it once the server has
// confirmed the ack or the TERM of the due message.
func (s *Store) RemoveParts(ctx context.Context, r *envelope.Record) error {
	return s.stream.RemoveSet(ctx, s.names.Set(r.Origin, r.Parts))
}

// HasSuccessor reports whether a delivered message has already been parked, so that the delivery is
// a duplicate. earlier is the delivery's own record, or nil if the delivery is the original. size
// is the size of the original.
func (s *Store) HasSuccessor(ctx context.Context, o envelope.Origin, earlier *envelope.Record, size int) (bool, error) {
	subject := s.names.Schedule(o)
	if !s.stream.CanGet(subject, size) {
		// The record is too large to read, so we cannot compare the attempts. Even if the parked
		// retry is an earlier one, it will bring the message back.
		n, _, err := s.stream.CountSubjects(ctx, subject)
		return n > 0, err
	}
	waiting, err := s.lastRecord(ctx, subject)
	return waiting != nil && waiting.Follows(earlier), err
}

// lastRecord returns the last record on a subject, or nil, nil if there is none.
func (s *Store) lastRecord(ctx context.Context, subject string) (*envelope.Record, error) {
	stored, err := s.stream.GetLastMsg(ctx, subject, recordstream.FromLeader)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return envelope.Decode(envelope.Retry, stored.Data)
}

// Count returns the number of retries that are parked, due, set aside or being handled. The server
// is slow to count a million subjects, so Count takes the stream's total and subtracts the few
// messages that are not retries.
func (s *Store) Count(ctx context.Context) (uint64, error) {
	before, err := s.countParts(ctx)
	if err != nil {
		return 0, err
	}
	records, err := s.stream.CountOthers(ctx, s.names.Markers())
	if err != nil || before == 0 {
		return records, err
	}
	after, err := s.countParts(ctx) // Parts that were removed meanwhile must not be subtracted.
	return records - min(before, after, records), err
}

func (s *Store) countParts(ctx context.Context) (all uint64, _ error) {
	for _, filter := range []string{s.names.Parts(), s.names.WaitingParts(), s.names.ShelfParts()} {
		parts, _, err := s.stream.CountSubjects(ctx, filter)
		if err != nil {
			return 0, err
		}
		all += uint64(parts)
	}
	return all, nil
}

// RemoveOrphans removes the parts that are at least age old and that no record can need.
func (s *Store) RemoveOrphans(ctx context.Context, age time.Duration) error {
	// These parts are stored less than age before their record. So they are orphans if even the
	// oldest due message is later than that.
	err := s.stream.RemoveOrphans(ctx, s.names.Parts(), age, func(_ string, stored time.Time) (bool, error) {
		oldest, err := s.oldestDue(ctx)
		return oldest != nil && oldest.Time.Sub(stored) < age, err
	})
	if err != nil {
		return err
	}
	if err := s.removeShelfOrphans(ctx, age); err != nil {
		return err
	}
	// A parked retry moves from its own subject to the due subject. Looking in the same order
	// cannot miss a record that moves meanwhile.
	return s.stream.RemoveOrphans(ctx, s.names.WaitingParts(), age, func(set string, _ time.Time) (bool, error) {
		r, err := s.lastRecord(ctx, s.names.OwnerOf(set))
		if err != nil || r != nil && r.Parts != nil && s.names.Set(r.Origin, r.Parts) == set {
			return true, err
		}
		due, _, err := s.stream.CountSubjects(ctx, s.names.Due())
		return due > 0, err
	})
}

func (s *Store) oldestDue(ctx context.Context) (*jetstream.StoredMsg, error) {
	// Ask the leader: a replica that lags could lack the due message that needs the parts.
	oldest, err := s.stream.GetNextMsg(ctx, s.names.Due(), 1, recordstream.FromLeader)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return oldest, err
}
