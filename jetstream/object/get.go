package object

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"io/fs"

	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

// GetOptions adjust one [Store.Get].
type GetOptions struct {
	// Progress is called on the reading goroutine with the number of bytes that have arrived so
	// far.
	Progress func(done uint64)
}

// Get opens an object for reading, or fails with [ErrObjectNotFound] or [ErrChunksMissing]. It
// follows a link. ctx also bounds the reads from the Reader, which the caller must close.
func (s *Store) Get(ctx context.Context, name string, o *GetOptions) (*Reader, error) {
	home, info, err := s.resolve(ctx, name)
	if err != nil {
		return nil, err
	}
	r := &Reader{info: info, hash: sha256.New(), progress: cmp.Or(o, &GetOptions{}).Progress}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	if r.chunks, err = home.download(ctx, info); err != nil {
		r.cancel(nil)
		return nil, err
	}
	return r, nil
}

// GetBytes returns an object's whole content, and fails as [Store.Get] and its reader do.
func (s *Store) GetBytes(ctx context.Context, name string) ([]byte, error) {
	r, err := s.Get(ctx, name, nil)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	// The size comes from another client and may be wrong, so limit what is allocated up front.
	const trusted = 64 << 20
	content := bytes.NewBuffer(make([]byte, 0, min(r.info.Size, trusted)))
	if _, err := r.WriteTo(content); err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}

// Reader reads an object's content. It carries on across reconnects and server restarts.
//
// It checks the size and the digest before it returns the last chunk, and fails with
// [ErrDigestMismatch] instead if they are wrong. So a caller that has read all the bytes has the
// right ones. Only one goroutine may read at a time, but any may call Close.
type Reader struct {
	ctx      context.Context // Kept here because Read takes no context.
	cancel   context.CancelCauseFunc
	info     *Info
	chunks   *download
	progress func(uint64)

	hash   hash.Hash
	count  int
	size   uint64
	unread []byte
	err    error // Returned once unread is empty.
}

// Info describes the object that is read: the target, if Get was given a link.
func (r *Reader) Info() *Info {
	info := *r.info
	return &info
}

// Read implements [io.Reader].
func (r *Reader) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if err := r.await(); err != nil {
		return 0, err
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// WriteTo implements [io.WriterTo], which saves io.Copy from copying through a buffer.
func (r *Reader) WriteTo(w io.Writer) (total int64, err error) {
	if r.chunks.holdsDrain() {
		defer bucket.EnterUserCode(r.chunks.store.js)()
	}
	for {
		if err := r.await(); err == io.EOF { //nolint:errorlint // It is the reader's own.
			return total, nil
		} else if err != nil {
			return total, err
		}
		n, err := w.Write(r.unread)
		total += int64(n)
		if r.unread = r.unread[n:]; err != nil {
			return total, err
		}
		if len(r.unread) > 0 {
			return total, io.ErrShortWrite
		}
	}
}

// Close releases the reader. Later reads fail with [fs.ErrClosed]. Close may be called again.
func (r *Reader) Close() error {
	r.cancel(fmt.Errorf("object: read %q: %w", r.info.Name, fs.ErrClosed))
	r.chunks.close()
	return nil
}

// await returns nil once there are unread bytes.
func (r *Reader) await() error {
	for len(r.unread) == 0 && r.err == nil {
		if r.unread, r.err = r.next(); r.err != nil {
			r.chunks.close()
		}
	}
	switch {
	case r.ctx.Err() != nil && (len(r.unread) > 0 || r.err != io.EOF): //nolint:errorlint // It is the reader's own.
		return context.Cause(r.ctx)
	case len(r.unread) > 0:
		return nil
	}
	return r.err
}

// next returns a chunk, and io.EOF with the last one.
func (r *Reader) next() (chunk []byte, err error) {
	if r.count < r.info.Chunks {
		if chunk, err = r.chunks.next(r.ctx); err != nil {
			return nil, err
		}
		r.hash.Write(chunk)
		r.count++
		r.size += uint64(len(chunk))
		r.reportProgress()
	}
	if r.count < r.info.Chunks && r.size < r.info.Size {
		return chunk, nil
	}
	if digest := formatDigest(r.hash.Sum(nil)); r.size != r.info.Size || digest != r.info.Digest {
		return nil, fmt.Errorf("%w: %q in %s should be %d bytes with the digest %q, and is %d bytes with %q",
			ErrDigestMismatch, r.info.Name, r.info.Store, r.info.Size, r.info.Digest, r.size, digest)
	}
	return chunk, io.EOF
}

func (r *Reader) reportProgress() {
	if r.progress == nil {
		return
	}
	if r.chunks.holdsDrain() {
		defer bucket.EnterUserCode(r.chunks.store.js)()
	}
	r.progress(r.size)
}
