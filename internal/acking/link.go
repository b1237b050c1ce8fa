package acking

import (
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
)

// A linkID identifies one link to a server by the instant at which the link came up. So a delivery that
// arrived later than the current linkID came on the current link. 0 means that no link is up.
type linkID = clock.Instant

// link carries acks to the server, on our own connection (ownLink) or on another client's (Relay).
type link interface {
	// current returns the id of the link that is up, or 0.
	current() linkID
	// send queues one ack.
	send(f frame, now clock.Instant, handling conn.Handling) error
	// sendHeld queues acks that the pacer has held. It cannot fail, since their senders were told that
	// they are queued, and it keeps no reference to the slice. If only is not 0, the acks go out on
	// that link or not at all.
	sendHeld(frames []frame, now clock.Instant, only linkID)
	// ping sends a PING, and calls done when the server has answered or the ping has failed. done must
	// not block.
	ping(done func(answered bool))
}

// Attach creates the pacer of a connection. It serves as conn.Config.NewHolder.
func (s Settings) Attach(engine *conn.Conn) conn.Holder {
	return newPacer(s, engine.Clock(), ownLink{engine})
}

func pacerOf(engine *conn.Conn) *Pacer {
	p, _ := engine.Holder().(*Pacer) // Every connection is made with Attach.
	return p
}

// ownLink is a connection of ours.
type ownLink struct{ engine *conn.Conn }

func (l ownLink) current() linkID { return l.engine.LinkedAt() }

func (l ownLink) send(f frame, now clock.Instant, handling conn.Handling) error {
	var scratch [64]byte
	return l.engine.SendTo(f.subject, f.confirmID, f.appendBody(scratch[:0], now), handling)
}

func (l ownLink) sendHeld(frames []frame, now clock.Instant, only linkID) {
	burst, open := l.engine.OpenBurst(only)
	if !open {
		return
	}
	defer burst.Close()
	burst.Grow(usualSize(frames))
	var scratch [64]byte
	for i := range frames {
		f := &frames[i]
		burst.Add(f.subject, f.confirmID, f.appendBody(scratch[:0], now))
	}
}

// usualSize estimates the bytes that frames take on the wire.
func usualSize(frames []frame) (size int) {
	const besideSubject = len("PUB  32\r\n" + `-NAK {"delay": 3600000000000000}` + "\r\n")
	for i := range frames {
		size += len(frames[i].subject) + besideSubject
	}
	return size
}

func (l ownLink) ping(done func(answered bool)) {
	if !l.engine.Barrier(done) {
		done(false)
	}
}
