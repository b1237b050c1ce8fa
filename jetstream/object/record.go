package object

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

// record is what a store holds under a name.
type record struct {
	// Info is that of the newest version.
	Info
	// held is true if Info is set, even to a tombstone (the info of a deleted object).
	held bool
	// damage is the error, if any, from decoding the name's newest message.
	damage error
	// last is the sequence of the last message on the name's standard subject, or 0.
	last uint64
	// versions has the info from each of the name's subjects that holds one: see
	// Store.infoSubjects.
	versions []version
}

// version is the info on one of a name's subjects.
type version struct {
	*Info
	// foreignSubject is the subject of the info, or empty for the standard subject. A write
	// replaces only the info on the standard subject.
	foreignSubject string
}

func (v version) isForeign() bool { return v.foreignSubject != "" }

func (r *record) live() bool { return r.held && !r.Deleted }

// find reads a name's record from the leader, so that a get sees the put before it.
func (s *Store) find(ctx context.Context, name string) (*record, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	messages, errs := bucket.Each(s.infoSubjects(name), func(subject string) (*jetstream.StoredMsg, error) { return s.lastOn(ctx, subject) })
	for i, err := range errs {
		// A user's permissions may name only the standard subject.
		if err != nil && (i == 0 || !errors.Is(err, reprise.ErrPermission)) {
			return nil, err
		}
	}
	return newRecord(s.name, name, messages[0], messages[1:]), nil
}

// lastOn returns the last message on a subject, or nil.
func (s *Store) lastOn(ctx context.Context, subject string) (*jetstream.StoredMsg, error) {
	m, err := s.getter.Latest(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return m, stores.Explain(s.name, err)
}

// newRecord builds a record from the last message on a name's standard subject, and the last on
// each foreign subject. Any message may be nil.
func newRecord(store, name string, standard *jetstream.StoredMsg, foreign []*jetstream.StoredMsg) *record {
	r := new(record)
	// Each info's Name is checked, because one name can be the base64 of another, and the two then
	// share a subject.
	if standard != nil {
		r.last = standard.Sequence
		if info, err := decodeInfo(store, standard.Data, standard.Sequence, standard.Time); err != nil {
			r.damage = fmt.Errorf("%w (%q in %s)", err, name, store)
		} else if info.Name == name {
			r.versions = append(r.versions, version{Info: info})
		}
	}
	for _, m := range foreign {
		if m == nil {
			continue
		}
		if info, err := decodeInfo(store, m.Data, m.Sequence, m.Time); err == nil && info.Name == name {
			r.versions = append(r.versions, version{info, m.Subject})
		}
	}
	for _, v := range r.versions {
		if v.Revision > r.Revision && (r.damage == nil || v.Revision > r.last) {
			r.Info, r.held, r.damage = *v.Info, true, nil
		}
	}
	return r
}

// findLive is like find, but fails unless the name holds an object or a link that is not deleted.
func (s *Store) findLive(ctx context.Context, name string) (*record, error) {
	r, err := s.find(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case r.damage != nil:
		return nil, r.damage
	case !r.live():
		return nil, s.errAbout(ErrObjectNotFound, name)
	}
	return r, nil
}

func (s *Store) errAbout(err error, name string) error {
	return fmt.Errorf("%w: %q in %s", err, name, s.name)
}

// write stores info in place of the last info of its name. If expect is not nil, that last info
// must have the sequence *expect. write sets the info's Revision and Modified.
func (s *Store) write(ctx context.Context, info *Info, expect *uint64) error {
	data, err := encodeInfo(info)
	if err != nil {
		return err
	}
	// Before 2.12, a mirror applies the condition again, and stalls for ever if it never had the
	// previous info. So on those servers the client checks the sequence itself, which leaves a race
	// of one round trip.
	if expect != nil && *expect != 0 && !s.js.Conn().ServerInfo().AtLeast(2, 12) {
		now, err := s.lastOn(ctx, s.infoSubject(info.Name))
		if err != nil {
			return err
		}
		if now == nil || now.Sequence != *expect {
			return jetstream.ErrWrongLastSeq
		}
		expect = nil
	}
	o := &jetstream.PublishOptions{ExpectLastSubjectSeq: expect}
	o.Header.Set("Nats-Rollup", "sub")
	ack, err := s.js.Publish(ctx, s.publishSubject(s.infoSubject(info.Name)), data, o)
	if err != nil {
		return stores.ExplainPublish(ctx, s.stream, err)
	}
	info.Revision, info.Modified = ack.Sequence, time.Now().UTC()
	return nil
}

// isConflict reports whether a conditional write failed because another write came first. It was
// then not stored.
func isConflict(err error) bool { return errors.Is(err, jetstream.ErrWrongLastSeq) }

// mayBeStored reports whether a write has failed in a way that leaves its outcome unknown.
func mayBeStored(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) ||
		errors.Is(err, reprise.ErrDisconnected) || errors.Is(err, reprise.ErrClosed) || errors.Is(err, jetstream.ErrInvalidReply)
}
