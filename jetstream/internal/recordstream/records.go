package recordstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nuid"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

// A record that is too large for one message is stored in parts. Each write has its own set of
// parts, which is stored before the record and removed after it. So nobody removes parts that
// another record needs, and a crash can only leave orphans: parts without a record.
const (
	// maxWriteTime bounds the time from a record's first part to the record itself.
	maxWriteTime = 5 * time.Minute
	// OrphanAge is the age at which a part without a record is certain never to get one.
	OrphanAge = 2 * maxWriteTime
)

// Write says how a record is stored.
type Write struct {
	Format  envelope.Format
	Subject string
	// Set returns the subject prefix for the parts of a large record.
	Set func(envelope.Origin, *envelope.Parts) string
	// ConfirmParts checks after the write that the parts are still there. A purge of the stream
	// between the parts and the record would have removed them.
	ConfirmParts bool
	// Options are those of the record's own message.
	Options jetstream.PublishOptions
	// Queued, if not nil, is called each time the record's own message is queued on the connection.
	Queued func()

	replaces bool
}

// Put stores a record of any size, in parts if it does not fit in one message.
func (s *Stream) Put(ctx context.Context, r *envelope.Record, w *Write) (jetstream.PubAck, error) {
	size := s.pieceSize(w.Subject, r.Size())
	if len(r.Data) < size {
		if payload := envelope.Encode(w.Format, r); len(payload) <= size {
			return s.publish(ctx, payload, w, false)
		}
	}
	return s.putInParts(ctx, r, w, size)
}

func (s *Stream) putInParts(ctx context.Context, r *envelope.Record, w *Write, size int) (jetstream.PubAck, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// This is a timer and not a deadline, because a deadline on ctx would replace the client's
	// timeout for each request.
	defer time.AfterFunc(maxWriteTime, cancel).Stop()

	errNoRoom := fmt.Errorf("%w: the limits of the stream and of max_payload leave no room even for its subject and origin", jetstream.ErrMsgTooLarge)
	if size <= 0 {
		return jetstream.PubAck{}, errNoRoom
	}
	parts, pieces := envelope.Split(r, nuid.Next(), size)
	parts.Waits = w.Options.Schedule != nil
	head := envelope.EncodeHead(w.Format, r, parts, size)
	if len(head) > size/3*4 { // Above size, it can be stored, but not be read through a leaf node.
		return jetstream.PubAck{}, errNoRoom
	}
	set := w.Set(r.Origin, parts)
	for i, piece := range pieces {
		if _, err := s.Publish(ctx, partSubject(set, i), piece, new(jetstream.PublishOptions), false); err != nil {
			return jetstream.PubAck{}, errors.Join(err, s.RemoveSet(context.WithoutCancel(ctx), set))
		}
	}
	stored, err := s.publish(ctx, head, w, false)
	// The parts are removed only if the record is certainly not stored. After any other error, such
	// as a timeout, it may be.
	if _, refused := errors.AsType[*jetstream.APIError](err); refused || errors.Is(err, ErrFull) || stored.Duplicate {
		return stored, errors.Join(err, s.RemoveSet(context.WithoutCancel(ctx), set))
	}
	if err != nil || !w.ConfirmParts {
		return stored, err
	}
	count, _, err := s.CountSubjects(ctx, set+".*")
	if err == nil && count < len(pieces) {
		_, err = s.GetMsg(ctx, stored.Sequence, FromLeader)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return stored, nil // The record has been replaced already, and its parts removed with it.
		}
		err = cmp.Or(err, fmt.Errorf("%w: its parts were removed while it was stored", envelope.ErrDamaged))
	}
	return stored, err
}

// maxLoading is how many records have their parts read at once. It keeps the replies, of up to 1
// MiB each, far below what a server buffers for a connection.
const maxLoading = 8

// Load fills in the Header and Data of a decoded record whose parts are under set.
func (s *Stream) Load(ctx context.Context, r *envelope.Record, set string) error {
	select {
	case s.loading <- struct{}{}:
		defer func() { <-s.loading }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	var content []byte
	for i := range r.Parts.Count {
		part, err := s.GetLastMsg(ctx, partSubject(set, i), FromLeader)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return fmt.Errorf("%w: part %d of %d is missing", envelope.ErrDamaged, i+1, r.Parts.Count)
		} else if err != nil {
			return err
		}
		content = append(content, part.Data...)
	}
	return r.Join(content)
}

// RemoveSet removes the parts under set.
func (s *Stream) RemoveSet(ctx context.Context, set string) error {
	_, err := s.Purge(ctx, &jetstream.PurgeOptions{Subject: set + ".*"})
	return err
}

// RemoveOrphans removes each set of parts under filter that is at least age old and for which
// needed returns false. If there are very many parts, it looks only at the last thousand or so.
func (s *Stream) RemoveOrphans(ctx context.Context, filter string, age time.Duration, needed func(set string, stored time.Time) (bool, error)) error {
	subjects, _, err := s.SomeSubjects(ctx, filter)
	if len(subjects) == 0 {
		return err
	}
	info, err := s.Info(ctx, nil)
	if err != nil {
		return err
	}
	last := make(map[string]string) // A set's last part is its smallest.
	for subject := range subjects {
		set := subject[:strings.LastIndexByte(subject, '.')]
		last[set] = max(last[set], subject)
	}
	for set, subject := range last {
		part, err := s.GetLastMsg(ctx, subject, FromLeader)
		if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && info.Timestamp.Sub(part.Time) < age {
			continue
		} else if err != nil {
			return err
		}
		keep, err := needed(set, part.Time)
		if err == nil && !keep {
			err = s.RemoveSet(ctx, set)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func partSubject(set string, index int) string { return set + "." + strconv.Itoa(index) }
