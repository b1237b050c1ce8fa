package jetstream

import (
	"time"

	"github.com/reprise-go/reprise/msg"
)

// cursor is an ordered consumer's position in its stream. It outlasts the server's consumers, which are
// replaced at each resume.
//
// The initial messages of DeliverLastPerSubject, the snapshot, cannot be resumed from a sequence, since
// that would deliver superseded messages too. They are replayed instead: a new consumer with the same
// policy starts over, and what was already read is skipped. Past snapshotEnd, that consumer is replaced
// by one that starts at a sequence.
type cursor struct {
	last           uint64 // The stream sequence up to which all is read.
	snapshotEnd    uint64 // The stream's last sequence at the start, if it can hold superseded messages.
	sawNonePending bool   // A consumer has reported that nothing is pending.
	// startEnd is the stream's last sequence at the start. outstanding is how many of the messages that were
	// pending then have not arrived.
	startEnd, outstanding uint64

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

// follow starts counting the deliveries of a new consumer, which has so many messages pending.
func (c *cursor) follow(pending uint64, replaying bool) {
	c.replaying, c.deliveries = replaying, 0
	c.expect(pending)
}

func (c *cursor) expect(pending uint64) {
	c.silentSince = time.Time{}
	c.sawNonePending = c.sawNonePending || pending == 0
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
		// The replay has reached a message that was published after the start. It may have superseded
		// other new messages, which must not be missed, so continue by sequence.
		c.last = c.snapshotEnd
		return outOfOrder
	}
	c.deliveries++
	c.expect(m.NumPending)
	if m.StreamSeq <= c.last {
		return alreadyRead
	}
	if c.last = m.StreamSeq; c.last <= c.startEnd && c.outstanding > 0 {
		c.outstanding--
	}
	return inOrder
}
