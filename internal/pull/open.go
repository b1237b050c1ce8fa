package pull

import (
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// maxRemembered bounds the record of pulls that may still be open.
const maxRemembered = 32

// openPull is a pull that the server may still hold, or whose deliveries are still on their way.
type openPull struct {
	pullSize
	id        uint64
	heartbeat time.Duration
	deadline  clock.Instant
	briefEnd  clock.Instant // Its expiry, if that was brought forward because it is brief. Otherwise 0.
	last      bool          // It lasts to the end of a Once run.
}

// openPulls counts what the server may still send. A delivery does not say which pull it
// answers, so the counts are totals.
type openPulls struct {
	open                      []openPull
	requested, requestedBytes int
	// bytesEach is above 0 while the pulls have no max_bytes, and requestedBytes while they have.
	bytesEach int
	// lastID is that of the newest pull. Those up to forgottenID count for nothing any more.
	lastID, forgottenID uint64
}

func (o *openPulls) add(p *openPull) {
	if len(o.open) >= maxRemembered {
		o.open = slices.Delete(o.open, 0, 1)
	}
	o.open = append(o.open, *p)
	o.requested += p.batch
	o.requestedBytes += p.bytes
	o.bytesEach = max(o.bytesEach, p.bytesEach)
}

func (o *openPulls) forget() {
	*o = openPulls{open: o.open[:0], lastID: o.lastID, forgottenID: o.lastID}
}

// subtract counts what has arrived, or never will. A pull whose bytes run out exactly ends without a status.
func (o *openPulls) subtract(messages, bytes int) {
	byBytes := o.requestedBytes > 0
	o.requested, o.requestedBytes = o.requested-messages, max(o.requestedBytes-bytes, 0)
	if o.requested <= 0 || byBytes && o.requestedBytes == 0 {
		o.forget()
	}
}

// close ends the pull at index i, which is below 0 for one that is no longer remembered.
func (o *openPulls) close(i, undelivered, unusedBytes int) {
	if i >= 0 {
		o.open = slices.Delete(o.open, i, i+1)
	}
	batches, bytes := sum(o.open)
	o.subtract(max(undelivered, o.requested-batches), max(unusedBytes, o.requestedBytes-bytes))
}

// closeAhead is close for a status that can overtake the pull's deliveries, since a
// cluster holds those back until they are replicated.
func (o *openPulls) closeAhead(i, undelivered, unusedBytes int) {
	batches, _ := sum(o.open)
	if i < 0 || o.requested-undelivered <= batches-o.open[i].batch {
		o.close(i, undelivered, unusedBytes)
		return
	}
	p := &o.open[i]
	p.batch, p.bytes = p.batch-undelivered, p.bytes-unusedBytes
	o.subtract(undelivered, unusedBytes)
}

// full reports whether another pull would push one out of the record that is needed to explain the count.
func (o *openPulls) full() bool {
	if len(o.open) < maxRemembered {
		return false
	}
	batches, _ := sum(o.open[1:])
	return batches < o.requested
}

func sum(pulls []openPull) (batches, bytes int) {
	for i := range pulls {
		batches, bytes = batches+pulls[i].batch, bytes+pulls[i].bytes
	}
	return batches, bytes
}
