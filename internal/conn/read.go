package conn

import (
	"cmp"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/slab"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

const (
	// The reader may pause after a read that has at least smallReadMsgs messages but less than
	// smallReadBytes. Such a read is a small slice of a steady flow.
	smallReadMsgs, smallReadBytes = 4, 64 << 10
	longestPause                  = 3 * time.Millisecond
	// msgsPerMillisecond is about how many messages a server delivers in a millisecond. The reader pauses
	// for a millisecond for each such number that is still expected.
	msgsPerMillisecond = 1000
)

// reader routes the frames of one link.
type reader struct {
	conn *Conn
	link *link

	last        *Sub   // Messages come in runs, so the last route is often the next.
	touched     []*Sub // Those that this read has delivered to.
	msgs, bytes uint64
	timer       *time.Timer
	fatalErr    error // The -ERR with which the server means to hang up.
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
		if pause := r.commit(); pause > 0 && err == nil {
			r.pause(pause)
		}
		if err == nil {
			f = wire.Frame{} // It would pin a large body while the link is idle.
			err = l.fill()
		}
		if err != nil {
			return cmp.Or(r.fatalErr, err)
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

// commit calls Commit on each sink that this read has delivered to. It returns how long the reader
// should pause. That is 0 unless the read was small (see smallReadMsgs) and every one of those sinks
// expects many more messages.
func (r *reader) commit() (pause time.Duration) {
	if r.msgs == 0 {
		return 0
	}
	if r.msgs >= smallReadMsgs && r.bytes < smallReadBytes && r.link.caughtUp {
		pause = longestPause
	}
	r.conn.inMsgs.Add(r.msgs)
	r.conn.inBytes.Add(r.bytes)
	r.msgs, r.bytes = 0, 0
	for _, sub := range r.touched {
		sub.touched = false
		pause = min(pause, time.Duration(sub.sink.Commit()/msgsPerMillisecond)*time.Millisecond)
	}
	clear(r.touched)
	r.touched, r.last = r.touched[:0], nil
	return pause
}

// pause lets deliveries gather in the socket. A server writes them a few dozen at a
// time, and waking up for each such slice costs more than handling its messages.
func (r *reader) pause(d time.Duration) {
	r.link.quiet.mute()
	if r.timer == nil {
		r.timer = time.NewTimer(d)
	} else {
		r.timer.Reset(d)
	}
	select {
	case <-r.timer.C:
	case <-r.conn.hurry:
		r.timer.Stop()
	}
}

// hurryReader says that someone now waits for an answer, so the reader must not pause.
func (c *Conn) hurryReader() {
	select {
	case c.hurry <- struct{}{}:
	default:
	}
}

func (r *reader) control(f *wire.Frame) error {
	c := r.conn
	switch f.Op {
	case wire.OpPing:
		c.pong()
	case wire.OpPong:
		r.commit()
		c.ponged()
	case wire.OpInfo:
		info, err := wire.ParseInfo(f.Text)
		if err != nil {
			return err
		}
		c.handleInfo(r.link, info)
	case wire.OpErr:
		r.serverError(newServerError(f.Text))
	case wire.OpOK, wire.OpMsg:
	}
	return nil
}

func (r *reader) serverError(err *ServerError) {
	c := r.conn
	if refusal, sid := err.permission(); refusal != nil {
		if withdrawn := c.subs.get(sid); withdrawn != nil {
			refusal.Queue = withdrawn.queue // Servers before 2.15 leave it out.
		}
		c.Emit(Event{Kind: EventError, Server: r.link.url, Subject: refusal.Subject, Err: refusal})
		c.refused(refusal)
		return
	}
	if err.kind != nil && !err.survivable {
		r.fatalErr = err
	}
	event := Event{Kind: EventError, Server: r.link.url, Err: err}
	refused, wasLive := c.endRefusedSub(err)
	if refused != nil {
		event.Subject = refused.subject
	}
	if c.Emit(event); wasLive {
		refused.sink.Reject(refused, err)
	}
}

func (c *Conn) pong() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.reservedRoomFull() {
		c.out.frames = append(c.out.frames, wire.Pong...)
		c.wakeWriter()
	}
}

// handleInfo handles an INFO: it stores the info, updates the pool, and emits the events for new servers and
// for lame duck mode.
func (c *Conn) handleInfo(l *link, info *wire.Info) {
	previous := c.info.Swap(info)
	l.applyInfo(info)
	if !c.cfg.NoDiscovery && c.pool.discover(l.server, info.ConnectURLs) {
		c.Emit(Event{Kind: EventServersDiscovered, Server: l.url})
	}
	if info.LameDuck && (previous == info || !previous.LameDuck) {
		c.Emit(Event{Kind: EventLameDuck, Server: l.url})
	}
}

// NewMsg copies a frame into a message from the connection's slab. Only a Sink's
// Deliver may call it.
func (c *Conn) NewMsg(f *wire.Frame) *msg.Msg { return NewMsgIn(&c.slab, f) }

// NewMsgIn is NewMsg for a Sink that has a slab of its own.
func NewMsgIn(own *slab.Slab[msg.Msg], f *wire.Frame) *msg.Msg {
	m, text, data := own.Cut(f)
	return fillMsg(m, f, text, data)
}

// fillMsg fills a zero message. It leaves empty fields alone, since each write of a
// pointer is work for the collector.
func fillMsg(m *msg.Msg, f *wire.Frame, text slab.Text, data []byte) *msg.Msg {
	subject, reply, header := text.Split(f)
	m.Subject, m.Data = subject, data
	if reply != "" {
		m.Reply = reply
	}
	if header != "" {
		m.Header = msg.ParseHeader(header)
	}
	return m
}
