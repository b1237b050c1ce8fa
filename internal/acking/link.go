package acking

import (
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
)

// A linkID names one link to a server by the instant at which it came up, so a delivery
// with a later instant has arrived on it. 0 is no link.
type linkID = clock.Instant

// link is where acks go.
type link interface {
	// current returns the link that is up.
	current() linkID
	// send queues one ack.
	send(f frame, now clock.Instant, handling conn.Handling) error
	// release queues acks that were promised to be sent, and keeps no reference to the slice.
	// Unless only is 0, they go out on that link or not at all.
	release(frames []frame, now clock.Instant, only linkID)
	// ping calls done, which must not wait, when the server has answered or never will.
	ping(done func(answered bool))
}

// Attach gives a connection its pacer. It is a conn.Config's NewHolder.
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

func (l ownLink) release(frames []frame, now clock.Instant, only linkID) {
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
