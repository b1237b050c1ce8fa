package conn

import (
	"fmt"

	"github.com/reprise-go/reprise/internal/wire"
)

// CheckSize refuses a header and payload that together exceed maxPayload. A maxPayload of 0 means that
// the limit is unknown.
func CheckSize(bodySize int, maxPayload int64) error {
	if int64(bodySize) > maxPayload && maxPayload > 0 {
		return fmt.Errorf("%w: %d bytes with its header, and the server takes %d", ErrMaxPayload, bodySize, maxPayload)
	}
	return nil
}

// checkFits returns an error for a message that would make a server hang up. Before the first
// link nothing is known of the server, and every message fits.
func checkFits(server *wire.Info, bodySize int, hasHeader bool) error {
	if err := CheckSize(bodySize, server.MaxPayload); err != nil {
		return err
	}
	if hasHeader && !server.Headers {
		return ErrHeadersUnsupported
	}
	return nil
}

// droppedPublish is a publish that was queued while there was no link, and that the next server would refuse.
type droppedPublish struct {
	subject, reply string
	err            error
}

// screen removes from the outbox the publishes that this server would refuse, and returns them. The
// server would hang up on such a publish, and drop all that follows it. screen runs between links, when
// the outbox holds only lasting publishes. The caller holds c.mu.
func (c *Conn) screen(server *wire.Info) (dropped []droppedPublish) {
	queued, kept := c.out.frames, c.out.frames[:0]
	for len(queued) > 0 {
		length, _ := wire.Measure(queued)
		frame := queued[:length]
		queued = queued[length:]

		size, hasHeader := wire.PubSize(frame)
		if err := checkFits(server, size, hasHeader); err != nil {
			subject, reply := wire.PubSubjects(frame)
			dropped = append(dropped, droppedPublish{subject, reply, err})
			c.outMsgs--
			c.outBytes -= uint64(size)
		} else {
			kept = append(kept, frame...)
		}
	}
	c.out.frames = kept
	return dropped
}

// reportDropped raises one event for the dropped publishes, and fails whatever waits for a reply to one.
func (c *Conn) reportDropped(l *link, dropped []droppedPublish) {
	if len(dropped) == 0 {
		return
	}
	c.Emit(Event{
		Kind: EventError, Server: l.url, Subject: dropped[0].subject, Dropped: uint64(len(dropped)),
		Err: fmt.Errorf("dropped %d of the messages that were queued while there was no link; the first: %w", len(dropped), dropped[0].err),
	})
	for _, u := range dropped {
		if u.reply == "" {
			continue
		}
		id, _ := c.requests.idIn([]byte(u.reply))
		if r, found := c.requests.take(id); found {
			r.waiter.Fail(u.err)
		} else if s := c.subs.awaitingReplies(u.reply); s != nil {
			s.sink.Reject(s, u.err)
		}
	}
}
