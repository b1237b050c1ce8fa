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
	sentAt    clock.Instant
	deadline  clock.Instant
	briefEnd  clock.Instant // Its expiry, if that was brought forward because it is brief. Otherwise 0.
	last      bool          // It lasts to the end of a Once run.
	ended     bool          // The server has ended it, and only its deliveries are still due.
}

// openPulls counts what the server may still send. A delivery does not say which pull it
// answers, so the counts are totals.
type openPulls struct {
	open                      []openPull
	requested, requestedBytes int
	// Either the open pulls have no max_bytes, and bytesEach is the size assumed for each message, or
	// they have, and requestedBytes is above 0.
	bytesEach int
	// lastID is the id of the newest pull. Pulls with ids up to forgottenID are no longer counted.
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

// subtract takes off the totals what has arrived, or never will. When either total reaches 0, all pulls
// are over. The server sends no status for a pull whose bytes run out exactly.
func (o *openPulls) subtract(messages, bytes int) {
	byBytes := o.requestedBytes > 0
	o.requested, o.requestedBytes = o.requested-messages, max(o.requestedBytes-bytes, 0)
	if o.requested <= 0 || byBytes && o.requestedBytes == 0 {
		o.forget()
	}
}

// close ends the pull at index i, and subtracts what it has not delivered. i is negative for a pull
// that has dropped out of the list.
func (o *openPulls) close(i, undelivered, unusedBytes int) {
	if i >= 0 {
		o.open = slices.Delete(o.open, i, i+1)
	}
	batches, bytes := sum(o.open)
	o.subtract(max(undelivered, o.requested-batches), max(unusedBytes, o.requestedBytes-bytes))
}

// closeAhead is like close, for a status that can arrive before the pull's last deliveries. A cluster
// holds deliveries back until they are replicated, but not statuses. If deliveries are still due, the
// pull stays in the list with just those.
func (o *openPulls) closeAhead(i, undelivered, unusedBytes int) {
	batches, _ := sum(o.open)
	if i < 0 || o.requested-undelivered <= batches-o.open[i].batch {
		o.close(i, undelivered, unusedBytes)
		return
	}
	p := &o.open[i]
	p.batch, p.bytes, p.ended = p.batch-undelivered, p.bytes-unusedBytes, true
	o.subtract(undelivered, unusedBytes)
}

// awaitsHeldDeliveries reports whether deliveries are due from pulls that the server has ended.
func (o *openPulls) awaitsHeldDeliveries() bool {
	due := o.requested
	for i := range o.open {
		if !o.open[i].ended {
			due -= o.open[i].batch
		}
	}
	return due > 0 && slices.ContainsFunc(o.open, func(p openPull) bool { return p.ended })
}

// full reports whether another pull would push the oldest out of the list while that pull may still deliver.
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
