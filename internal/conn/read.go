package conn

import (
	"cmp"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/slab"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

// reader routes the frames of one link.
type reader struct {
	conn *Conn
	link *link

	last        *Sub   // Messages come in runs, so the last route is often the next.
	touched     []*Sub // Those that this read has delivered to.
	msgs, bytes uint64
	farewell    error // The -ERR with which the server means to hang up.
}

// readLoop returns why the link ended.
func (c *Conn) readLoop(l *link) error {
	r := reader{conn: c, link: l}
	var f wire.Frame
	for {
		now := c.clock.Now()
		whole, err := l.parser.Next(&f)
		for ; whole && err == nil; whole, err = l.parser.Next(&f) {
			if f.Op == wire.OpMsg {
				r.route(&f, now)
			} else if err = r.control(&f); err != nil {
				break
			}
		}
		r.wake()
		if err == nil {
			f = wire.Frame{} // It would pin a large body while the link is idle.
			err = l.fill()
		}
		if err != nil {
			return cmp.Or(r.farewell, err)
		}
	}
}

func (r *reader) route(f *wire.Frame, now clock.Instant) {
	r.msgs++
	r.bytes += uint64(len(f.Body))
	sub := r.last
	if sub == nil || sub.sid != f.SID {
		if sub = r.conn.subs.get(f.SID); sub == nil {
			return
		}
		r.last = sub
	}
	if !sub.touched {
		sub.touched = true
		r.touched = append(r.touched, sub)
	}
	sub.received++
	sub.sink.Deliver(f, now)
}

// wake tells subscribers of their messages once for each read, not once for each message.
func (r *reader) wake() {
	if r.msgs == 0 {
		return
	}
	r.conn.inMsgs.Add(r.msgs)
	r.conn.inBytes.Add(r.bytes)
	r.msgs, r.bytes = 0, 0
	for _, sub := range r.touched {
		sub.touched = false
		sub.sink.Wake()
	}
	clear(r.touched)
	r.touched, r.last = r.touched[:0], nil
}

func (r *reader) control(f *wire.Frame) error {
	c := r.conn
	switch f.Op {
	case wire.OpPing:
		c.pong()
	case wire.OpPong:
		r.wake()
		c.ponged()
	case wire.OpInfo:
		info, err := wire.ParseInfo(f.Text)
		if err != nil {
			return err
		}
		c.learn(r.link, info)
	case wire.OpErr:
		r.serverError(newServerError(f.Text))
	case wire.OpOK, wire.OpMsg:
	}
	return nil
}

func (r *reader) serverError(err *ServerError) {
	c := r.conn
	if refusal := err.permission(); refusal != nil {
		c.Emit(Event{Kind: EventError, Server: r.link.url, Subject: refusal.Subject, Err: refusal})
		c.refused(refusal)
		return
	}
	if err.kind != nil && !err.survivable {
		r.farewell = err
	}
	c.Emit(Event{Kind: EventError, Server: r.link.url, Err: err})
}

func (c *Conn) pong() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.reserveSpent() {
		c.out.frames = append(c.out.frames, wire.Pong...)
		c.wakeWriter()
	}
}

// learn takes in what a server says of itself and of its cluster.
func (c *Conn) learn(l *link, info *wire.Info) {
	previous := c.info.Swap(info)
	if !c.cfg.NoDiscovery && c.pool.discover(l.server, info.ConnectURLs) {
		c.Emit(Event{Kind: EventServersDiscovered, Server: l.url})
	}
	if info.LameDuck && (previous == info || !previous.LameDuck) {
		c.Emit(Event{Kind: EventLameDuck, Server: l.url})
	}
}

// NewMsg copies a frame into a message from the connection's slab. Only a Sink's
// Deliver may call it.
func (c *Conn) NewMsg(f *wire.Frame) *msg.Msg {
	var p slab.Parts
	m := c.slab.Cut(f, &p)
	fillMsg(m, &p)
	return m
}

func fillMsg(m *msg.Msg, p *slab.Parts) {
	m.Subject, m.Reply, m.Header, m.Data = p.Subject, p.Reply, msg.ParseHeader(p.Header), p.Data
}
