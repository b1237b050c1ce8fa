package object

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bucket"
	"github.com/reprise-go/reprise/jetstream/internal/leaf"
)

const defaultChunkSize = 128 << 10

// PutOptions adjust one [Store.Put].
type PutOptions struct {
	Meta Meta
	// ChunkSize is the size of the messages that carry the content. 0 means 128 KiB,
	// or the server's maximum payload if that is less. For a store beyond a leaf node it
	// is lowered to 1 MiB, since the server there may take no more.
	ChunkSize int
	// Progress is called on the caller's goroutine with the bytes that are stored so far.
	Progress func(done uint64)
}

// PutBytes is [Store.Put] for content in memory.
func (s *Store) PutBytes(ctx context.Context, name string, data []byte) (*Info, error) {
	return s.Put(ctx, name, bytes.NewReader(data), nil)
}

// Put stores what r holds as an object, in place of any object or link of that name.
// Others see the old object until the new one is whole, and then its chunks are purged.
//
// A put that fails leaves the old object and purges its own chunks, for which it takes
// up to twice the client's timeout even after ctx has ended. If the server is out of
// reach for longer, the error says what may be left. An error that comes with an Info
// means that the object is stored, and that the old chunks could not be purged.
func (s *Store) Put(ctx context.Context, name string, r io.Reader, o *PutOptions) (*Info, error) {
	o = cmp.Or(o, &PutOptions{})
	chunkSize, err := s.chunkSize(o.ChunkSize)
	if err := cmp.Or(checkName(name), o.Meta.check(), err); err != nil {
		return nil, err
	}
	if r == nil {
		return nil, fmt.Errorf("%w: the reader is nil", jetstream.ErrInvalidConfig)
	}
	s, end, err := s.beginChange(ctx)
	if err != nil {
		return nil, err
	}
	defer end()
	defer bucket.EnterUserCode(s.js)() // The reader and Progress.
	if !leaf.IsLocal(s.stream) {
		chunkSize = min(chunkSize, leaf.MaxPayload(s.js))
	}
	info := &Info{Store: s.name, Name: name, Meta: o.Meta, ID: reprise.NewID(), ChunkSize: chunkSize}

	u := upload{js: s.local, subject: s.publishSubject(s.chunkSubject(info.ID)), info: info, progress: o.Progress}
	if err := u.run(ctx, r); err != nil {
		return nil, s.abandon(ctx, info, stores.ExplainPublish(ctx, s.stream, err))
	}
	old, err := s.commit(ctx, info)
	switch {
	case errors.Is(err, errUnknownOutcome):
		return nil, fmt.Errorf("object: put %q in %s: %w", name, s.name, err)
	case err != nil:
		return nil, s.abandon(ctx, info, err)
	}
	if err := s.discard(ctx, old); err != nil {
		return info, fmt.Errorf("object: %q is stored in %s, but its old chunks are left on %s: %w", name, s.name, s.chunkSubject(old.ID), err)
	}
	return info, nil
}

func (s *Store) chunkSize(asked int) (int, error) {
	limit := s.js.Conn().ServerInfo().MaxPayload
	switch {
	case asked < 0:
		return 0, fmt.Errorf("%w: ChunkSize is negative", jetstream.ErrInvalidConfig)
	case limit <= 0:
		return cmp.Or(asked, defaultChunkSize), nil
	case int64(asked) > limit:
		return 0, fmt.Errorf("%w: ChunkSize is %d, and the server takes %d bytes", reprise.ErrMaxPayload, asked, limit)
	}
	return cmp.Or(asked, int(min(defaultChunkSize, limit))), nil
}

// abandon purges the chunks of a put that failed for cause, and returns the put's error.
func (s *Store) abandon(ctx context.Context, info *Info, cause error) error {
	failure := fmt.Errorf("object: put %q in %s: %w", info.Name, s.name, cause)
	if info.Chunks == 0 {
		return failure
	}
	subject := s.chunkSubject(info.ID)
	err := s.persist(ctx, func(ctx context.Context) error {
		// Chunks whose acks went with a link may still be in the stream's queue, which a
		// purge overtakes. One more chunk goes behind them, and its answer shows that they are through.
		if _, err := s.js.Publish(ctx, s.publishSubject(subject), nil, &jetstream.PublishOptions{NoRetry: true}); mayBeStored(err) {
			return err
		}
		_, err := s.stream.Purge(ctx, &jetstream.PurgeOptions{Subject: subject})
		return err
	})
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) && !errors.Is(err, jetstream.ErrStreamSealed) {
		return fmt.Errorf("%w; chunks may be left on %s: %w", failure, subject, err)
	}
	return failure
}

// errUnknownOutcome keeps the chunks of a put, since the stored info may name them.
var errUnknownOutcome = errors.New("it may or may not be stored")

// commit makes an uploaded object that of its name, and returns the record that it replaced.
func (s *Store) commit(ctx context.Context, info *Info) (*record, error) {
	unlock, err := s.writers.lock(ctx, info.Name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	for {
		// The store may have been purged or made anew during the upload, or the first chunks may have expired.
		whole := make(chan error, 1)
		go func() { whole <- s.checkUploaded(ctx, info) }()
		old, err := s.find(ctx, info.Name)
		if err := cmp.Or(err, <-whole); err != nil {
			return nil, err
		}
		// The condition tells exactly which chunks become garbage. A name's first info
		// goes without, so that it is stored with the same headers as by any client.
		var expect *uint64
		if old.last != 0 {
			expect = &old.last
		}
		switch err := s.write(ctx, info, expect); {
		case mayBeStored(err):
			return old, s.confirm(ctx, info, old, err)
		case !isConflict(err):
			return old, err
		}
	}
}

func (s *Store) checkUploaded(ctx context.Context, info *Info) error {
	if info.Chunks == 0 || s.infoRefused.Load() || s.stream.CachedInfo().Config.Mirror != nil { // A mirror gets them later.
		return nil
	}
	// A user who has created the store need not be allowed to read its info.
	if err := s.checkStored(ctx, info); !errors.Is(err, reprise.ErrPermission) {
		return err
	}
	s.infoRefused.Store(true)
	return nil
}

// confirm settles a write of info over old whose answer was lost.
func (s *Store) confirm(ctx context.Context, info *Info, old *record, lost error) error {
	err := s.persist(ctx, func(ctx context.Context) error {
		// The condition lets at most one of this write and the lost one through.
		if err := s.write(ctx, info, &old.last); !isConflict(err) {
			return err
		}
		now, err := s.find(ctx, info.Name)
		if err != nil {
			return err
		}
		if now.ID != info.ID {
			return lost
		}
		info.Revision, info.Modified = now.Revision, now.Modified
		return nil
	})
	if err != nil {
		return fmt.Errorf("%w: %w", errUnknownOutcome, lost)
	}
	return nil
}
