package conn

import (
	"slices"

	"github.com/reprise-go/reprise/internal/wire"
)

// batch is a run of whole frames.
type batch struct {
	frames []byte
	// perishable lists, in order, the offsets of the publishes that must not be sent on a later link,
	// such as pulls and progress acks.
	perishable []int
	// written is how many bytes a socket has taken.
	written int
}

// outbox holds the frames that wait for the writer. The connection's lock guards it.
type outbox struct {
	batch
	partial batch // What a direct write left unfinished. It goes first.
	spare   batch // The buffers of the last write, for the next swap.
}

// makeRoom doubles the buffer if a frame with a body of this size may not fit. The built-in append
// grows a large slice by only a quarter, and would copy a burst many times.
func (o *outbox) makeRoom(bodySize int) {
	const line = 256
	if need := len(o.frames) + bodySize + line; need > cap(o.frames) {
		o.frames = slices.Grow(o.frames, max(need, 2*cap(o.frames))-len(o.frames))
	}
}

// take hands the queued frames to the writer, which gives them back to recycle.
func (o *outbox) take() (taken batch) {
	if o.partial.frames != nil {
		taken, o.partial = o.partial, batch{}
		return taken
	}
	taken = o.batch
	o.batch, o.spare = o.spare, batch{}
	return taken
}

func (o *outbox) recycle(b *batch) {
	o.spare = batch{frames: b.frames[:0], perishable: b.perishable[:0]}
}

// shrink frees the buffers that a burst has left allocated.
func (o *outbox) shrink() {
	if o.spare = (batch{}); len(o.frames) == 0 {
		o.batch = batch{}
	}
}

// prepend puts front, which must have no perishable frames, before the queued frames.
func (o *outbox) prepend(front *batch) {
	for i := range o.perishable {
		o.perishable[i] += len(front.frames)
	}
	o.frames = append(front.frames, o.frames...)
}

// salvage rebuilds the queue after a link has broken. It keeps the frames that can be sent on the next
// link: first those of the unfinished writes, then those that were queued.
func (o *outbox) salvage(unfinished *batch) {
	kept := o.partial.appendUnsent(unfinished.appendUnsent(nil))
	o.batch, o.partial = batch{frames: o.appendUnsent(kept)}, batch{}
}

// appendUnsent appends the lasting publishes of which no byte was written. A
// half-written one is dropped: it may be what made the server hang up.
func (b *batch) appendUnsent(dst []byte) []byte {
	perishable := b.perishable
	for at := 0; at < len(b.frames); {
		length, keep := wire.Measure(b.frames[at:])
		if len(perishable) > 0 && perishable[0] == at {
			perishable, keep = perishable[1:], false
		}
		if keep && at >= b.written {
			dst = append(dst, b.frames[at:at+length]...)
		}
		at += length
	}
	return dst
}
