package jetstream

import (
	"time"

	"github.com/reprise-go/reprise/msg"
)

// cursor is an ordered consumer's place in its stream, across the server's consumers that serve it.
//
// The initial messages of DeliverLastPerSubject cannot be resumed from a sequence, which
// would bring superseded ones too. They are replayed instead: a new consumer of the same
// policy skips what was read, and gives way to one that starts after snapshotEnd.
type cursor struct {
	last        uint64 // The stream sequence up to which all is read.
	snapshotEnd uint64 // The stream's last sequence at the start, if it can hold superseded messages.
	ranDry      bool   // A consumer has had nothing more to deliver.
	// owed counts the messages up to startEnd that were promised and have not come.
	startEnd, owed uint64

	// These are of the current consumer.
	replaying   bool
	deliveries  uint64
	silentSince time.Time // When the wait for an initial message began.
}

// verdict is what a cursor makes of a delivery.
type verdict uint8

const (
	inOrder     verdict = iota
	alreadyRead         // It is to be skipped.
	outOfOrder          // The consumer is to be replaced.
)

// follow turns to a new consumer.
func (c *cursor) follow(pending uint64, replaying bool) {
	c.replaying, c.deliveries = replaying, 0
	c.expect(pending)
}

func (c *cursor) expect(pending uint64) {
	c.silentSince = time.Time{}
	c.ranDry = c.ranDry || pending == 0
}

// hasAll reports whether the current consumer has nothing more to deliver, and nothing on its way.
func (c *cursor) hasAll(consumer *ConsumerInfo) bool {
	return consumer.NumPending == 0 && consumer.Delivered.Consumer == c.deliveries
}

// inSnapshot reports whether a new consumer must replay.
func (c *cursor) inSnapshot() bool { return c.last < c.snapshotEnd }

func (c *cursor) advance(m msg.Metadata) verdict {
	if m.ConsumerSeq != c.deliveries+1 {
		return outOfOrder
	}
	if c.replaying && m.StreamSeq > c.snapshotEnd {
		// It may have superseded others since the start, which must not be missed.
		c.last = c.snapshotEnd
		return outOfOrder
	}
	c.deliveries++
	c.expect(m.NumPending)
	if m.StreamSeq <= c.last {
		return alreadyRead
	}
	if c.last = m.StreamSeq; c.last <= c.startEnd && c.owed > 0 {
		c.owed--
	}
	return inOrder
}
