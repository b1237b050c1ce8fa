package object

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

// record is what a store holds under a name.
type record struct {
	Info
	// held says that Info is set, if only to a tombstone.
	held bool
	// damage is why the name's message cannot be read, if so.
	damage error
	// last is the sequence of the last message on the name's subject, or 0.
	last uint64
	// legacy is the subject of an Info in the legacy format.
	legacy string
}

func (r *record) live() bool { return r.held && !r.Deleted }

// find reads a name's record from the leader, so that a get sees the put before it.
func (s *Store) find(ctx context.Context, name string) (*record, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	r, err := s.read(ctx, s.infoSubject(name), name)
	subject, possible := s.legacySubject(name)
	if err != nil || r.last != 0 || !possible {
		return r, err
	}
	old, err := s.read(ctx, subject, name)
	if err != nil || !old.held {
		return r, err
	}
	return &record{Info: old.Info, held: true, legacy: subject}, nil
}

func (s *Store) read(ctx context.Context, subject, name string) (*record, error) {
	m, err := bucket.Latest(ctx, s.stream, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return &record{}, nil
	}
	if err != nil {
		return nil, stores.Explain(s.name, err)
	}
	r := &record{last: m.Sequence}
	// One name can be the encoding of another, and so have its subject in the other format.
	switch info, err := decodeInfo(s.name, m.Data, m.Sequence, m.Time); {
	case err != nil:
		r.damage = fmt.Errorf("%w (%q in %s)", err, name, s.name)
	case info.Name == name:
		r.Info, r.held = *info, true
	}
	return r, nil
}

// findLive is find that insists on an object or a link.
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

// write stores info in place of its name's last, which must have the sequence
// expect unless that is nil. It sets the info's revision and time.
func (s *Store) write(ctx context.Context, info *Info, expect *uint64) error {
	data, err := encodeInfo(info)
	if err != nil {
		return err
	}
	// An older server applies the condition again in a mirror, which stalls for good if it never
	// had the info before. So there the client checks, and leaves a round trip unguarded.
	if expect != nil && *expect != 0 && !s.js.Conn().ServerInfo().AtLeast(2, 12) {
		now, err := s.read(ctx, s.infoSubject(info.Name), info.Name)
		if err != nil {
			return err
		}
		if now.last != *expect {
			return jetstream.ErrWrongLastSeq
		}
		expect = nil
	}
	o := &jetstream.PublishOptions{ExpectLastSubjectSeq: expect}
	o.Header.Set("Nats-Rollup", "sub")
	ack, err := s.js.Publish(ctx, s.infoSubject(info.Name), data, o)
	if err != nil {
		return stores.ExplainPublish(ctx, s.stream, err)
	}
	info.Revision, info.Modified = ack.Sequence, time.Now().UTC()
	return nil
}

// isConflict reports a write that lost to another, and so was not stored.
func isConflict(err error) bool { return errors.Is(err, jetstream.ErrWrongLastSeq) }

// mayBeStored reports a failed write whose outcome is unknown.
func mayBeStored(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) ||
		errors.Is(err, reprise.ErrDisconnected) || errors.Is(err, reprise.ErrClosed) || errors.Is(err, jetstream.ErrInvalidReply)
}

// discard removes the chunks of a record that was replaced, and its info if no rollup has.
func (s *Store) discard(ctx context.Context, r *record) error {
	if r.ID != "" && r.Link == nil {
		if err := s.purge(ctx, s.chunkSubject(r.ID)); err != nil {
			return err
		}
	}
	return s.dropLegacy(ctx, r)
}

func (s *Store) dropLegacy(ctx context.Context, r *record) error {
	if r.legacy == "" {
		return nil
	}
	return s.purge(ctx, r.legacy)
}

// purge outlasts ctx, since nothing else would ever remove these messages.
func (s *Store) purge(ctx context.Context, subject string) error {
	return s.persist(ctx, func(ctx context.Context) error { return s.purgeOnce(ctx, subject) })
}

func (s *Store) purgeOnce(ctx context.Context, subject string) error {
	_, err := s.stream.Purge(ctx, &jetstream.PurgeOptions{Subject: subject})
	return err
}

// persist repeats a request through a reconnect or an election, for the client's
// timeout, whether or not ctx has ended.
func (s *Store) persist(ctx context.Context, request func(context.Context) error) error {
	const pause = 100 * time.Millisecond
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.js.Timeout())
	defer cancel()
	for {
		err := request(ctx)
		if !errors.Is(err, reprise.ErrDisconnected) && !errors.Is(err, reprise.ErrNoResponders) && !errors.Is(err, jetstream.ErrUnavailable) {
			return err
		}
		if wait.Sleep(ctx, pause) != nil {
			return err
		}
	}
}
