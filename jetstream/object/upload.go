package object

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/reprise-go/reprise/internal/queue"
	"github.com/reprise-go/reprise/jetstream"
)

const (
	// These bound the chunks in flight: sent and not yet acked in an upload, or requested and not
	// yet read in a download.
	maxWindowBytes  = 16 << 20
	maxWindowChunks = 1024
	// An ack that takes longer than slowAck shrinks the window, so that on a slow link no chunk
	// waits in a queue until it times out.
	slowAck = 500 * time.Millisecond
)

// upload sends the chunks of one object. No chunk is sent twice, which could put it out of order.
type upload struct {
	js       *jetstream.Client
	subject  string
	info     *Info // It gets the size, the count of chunks and the digest.
	progress func(uint64)

	unacked queue.Queue[sentChunk]
	window  int
	lastSeq uint64
}

type sentChunk struct {
	ack *jetstream.PubFuture
	at  time.Time
	end uint64 // The object's size up to and with this chunk.
}

// run sends the content of r. Even after an error it returns only when no chunk is in flight,
// because the purge that follows could overtake such a chunk.
func (u *upload) run(ctx context.Context, r io.Reader) error {
	defer func() {
		for u.unacked.Len() > 0 {
			<-u.unacked.Pop().ack.Done()
		}
	}()
	size := u.info.ChunkSize
	if whole, ok := r.(*bytes.Reader); ok {
		size = min(size, whole.Len()+1)
	}
	buffer, hash := make([]byte, size), sha256.New()
	u.window = 2
	for more := true; more; {
		n, err := fill(ctx, r, buffer)
		if more = err == nil; !more && err != io.EOF { //nolint:errorlint // A reader ends with io.EOF itself; a wrapped one is a failure.
			return fmt.Errorf("read the content: %w", err)
		}
		if n > 0 {
			if err := u.send(ctx, buffer[:n]); err != nil {
				return err
			}
			hash.Write(buffer[:n])
		}
	}
	u.info.Digest = formatDigest(hash.Sum(nil))
	return u.awaitAcks(ctx, 0)
}

// fill reads until buffer is full or r fails. io.ReadFull will not do: it returns
// io.ErrUnexpectedEOF for a short last chunk, which a truncated source also returns.
func fill(ctx context.Context, r io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		if err = ctx.Err(); err == nil {
			var read int
			read, err = r.Read(buffer[n:])
			n += read
		}
	}
	return n, err
}

func (u *upload) send(ctx context.Context, chunk []byte) error {
	if err := u.awaitAcks(ctx, u.window-1); err != nil {
		return err
	}
	ack, err := u.js.PublishAsync(ctx, u.subject, chunk, &jetstream.PublishOptions{NoRetry: true})
	if err != nil {
		return err
	}
	u.info.Chunks++
	u.info.Size += uint64(len(chunk))
	u.unacked.Push(sentChunk{ack: ack, at: time.Now(), end: u.info.Size})
	return nil
}

var errOutOfOrder = errors.New("the chunks were stored out of order")

// awaitAcks waits until no more than most chunks are unacked.
func (u *upload) awaitAcks(ctx context.Context, most int) error {
	for u.unacked.Len() > most {
		ack, err := u.unacked.At(0).ack.Wait(ctx)
		if err != nil {
			return err
		}
		chunk := u.unacked.Pop()
		// Chunks can overtake one another when a cluster's routes or leader change.
		if ack.Sequence <= u.lastSeq {
			return errOutOfOrder
		}
		u.lastSeq = ack.Sequence
		if time.Since(chunk.at) > slowAck {
			u.window--
		} else {
			u.window++
		}
		u.window = max(min(u.window, maxWindowChunks, maxWindowBytes/u.info.ChunkSize), 2)
		if u.progress != nil {
			u.progress(chunk.end)
		}
	}
	return nil
}
