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
	// ChunkSize is the size of the messages that carry the content. 0 means 128 KiB, or the
	// server's maximum payload if that is less. For a store beyond a leaf node it is at most 1 MiB,
	// because the server there may accept no more.
	ChunkSize int
	// Progress is called on the caller's goroutine with the number of bytes that are stored so far.
	Progress func(done uint64)
}

// PutBytes is [Store.Put] for content in memory.
func (s *Store) PutBytes(ctx context.Context, name string, data []byte) (*Info, error) {
	return s.Put(ctx, name, bytes.NewReader(data), nil)
}

// Put reads r to its end and stores the content as an object, replacing any object or link of that
// name. Readers see the old object until the new one is complete. The old object's chunks are then
// purged.
//
// A put that fails leaves the old object in place, and purges its own chunks. That cleanup can take
// up to twice the client's timeout, even after ctx has ended. If the server is unreachable for
// longer, the error says what may be left behind.
//
// If Put returns both an Info and an error, the object is stored but the old chunks could not be
// purged.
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
	defer bucket.EnterUserCode(s.js)() // r.Read and Progress are the user's code.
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
		// Chunks whose acks were lost with the connection may still be in the stream's queue, and a
		// purge would overtake them. So we first send one more chunk: its reply shows that the
		// queue has been processed.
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

// errUnknownOutcome marks a put whose info may have been stored. Its chunks must therefore be kept.
var errUnknownOutcome = errors.New("it may or may not be stored")

// commit writes the info of an uploaded object, which makes it visible, and returns the record that
// it replaced.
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
		// The write is conditional, so that we know exactly which old chunks to purge. The first
		// info of a name has no condition, so that it is stored with the same headers as from any
		// other client.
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
	if info.Chunks == 0 || s.infoRefused.Load() || s.stream.CachedInfo().Config.Mirror != nil { // A mirror gets the chunks later.
		return nil
	}
	// A user may be allowed to create the store and still not to read its stream's info.
	if err := s.checkStored(ctx, info); !errors.Is(err, reprise.ErrPermission) {
		return err
	}
	s.infoRefused.Store(true)
	return nil
}

// confirm finds out whether info has replaced old, after the reply to that write was lost. If it
// has not, confirm repeats the write.
func (s *Store) confirm(ctx context.Context, info *Info, old *record, lost error) error {
	err := s.persist(ctx, func(ctx context.Context) error {
		// The condition ensures that at most one of this write and the lost one is stored.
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
