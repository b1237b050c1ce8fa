package conn

import (
	"maps"
	"slices"
	"sync"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/wire"
)

// Sink takes the messages of a subscription. The reader calls it, so it must never block. It may be
// called once more after the subscription has been removed.
type Sink interface {
	// Deliver takes one message, which arrived at the given instant. The frame is valid only during the call.
	Deliver(f *wire.Frame, arrived clock.Instant)
	// Commit is called after the Deliver calls of one read. A sink can collect messages until then, to
	// take its lock and wake its user once for all of them. Commit returns how many more messages the
	// sink expects in bulk, for which the reader may pause.
	Commit() (expected int)
	// Reject says that nothing will arrive on s: the server has refused it because of a limit, or the
	// publish whose replies it awaits was dropped.
	Reject(s *Sub, err error)
}

// Sub is a route from the server to a Sink.
type Sub struct {
	sid            uint64
	subject, queue string
	sink           Sink
	handling       Handling
	// forReplies says that the subject is the reply subject of one publish, and has no other use.
	forReplies bool

	// The connection's lock guards these.
	ended   bool   // UNSUB is queued.
	limit   uint64 // The messages to take in all, or 0.
	earlier uint64 // The messages that came on earlier links.

	// Only the reader uses these.
	received uint64
	touched  bool
}

type subTable struct {
	mu      sync.Mutex // Taken after the connection's lock.
	bySID   map[uint64]*Sub
	lastSID uint64
}

func (t *subTable) add(s *Sub) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.bySID == nil {
		t.bySID = make(map[uint64]*Sub)
	}
	t.lastSID++
	s.sid = t.lastSID
	t.bySID[s.sid] = s
}

func (t *subTable) get(sid uint64) *Sub {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.bySID[sid]
}

func (t *subTable) remove(s *Sub) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.bySID, s.sid)
}

// dropTransient forgets the subscriptions that end with their link.
func (t *subTable) dropTransient() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for sid, s := range t.bySID {
		s.earlier = s.received
		if s.ended || s.handling == Perishable {
			s.ended = true
			delete(t.bySID, sid)
		}
	}
}

// lasting returns the subscriptions to restore on a new link, oldest first.
func (t *subTable) lasting() (subs []*Sub) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, sid := range slices.Sorted(maps.Keys(t.bySID)) {
		if s := t.bySID[sid]; !s.ended && (s.limit == 0 || s.limit > s.earlier) {
			subs = append(subs, s)
		}
	}
	return subs
}

// awaitingReplies returns the subscription that SubscribeToReplies made for subject, or nil.
func (t *subTable) awaitingReplies(subject string) *Sub {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.bySID {
		if s.forReplies && s.subject == subject {
			return s
		}
	}
	return nil
}

func (s *Sub) appendFrames(dst []byte) []byte {
	dst = wire.AppendSub(dst, s.subject, s.queue, s.sid)
	if s.limit > 0 {
		dst = wire.AppendUnsub(dst, s.sid, s.limit-s.earlier)
	}
	return dst
}

// Subscribe routes a checked subject to sink. A Lasting subscription is restored
// on each new link; a Perishable one needs a link and ends with it.
func (c *Conn) Subscribe(subject, queue string, handling Handling, sink Sink) (*Sub, error) {
	return c.subscribeIfOpen(&Sub{subject: subject, queue: queue, handling: handling, sink: sink})
}

// SubscribeToReplies is Subscribe for the reply subject of one publish. If that publish
// is dropped, the subscription is rejected.
func (c *Conn) SubscribeToReplies(subject string, sink Sink) (*Sub, error) {
	return c.subscribeIfOpen(&Sub{subject: subject, handling: Lasting, forReplies: true, sink: sink})
}

func (c *Conn) subscribeIfOpen(s *Sub) (*Sub, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.phaseError(phaseClosing); err != nil {
		return nil, err
	}
	if s.handling == Perishable && c.link == nil {
		return nil, ErrDisconnected
	}
	c.subscribe(s)
	return s, nil
}

func (c *Conn) subscribe(s *Sub) {
	c.subs.add(s)
	if c.link != nil {
		c.out.frames = c.appendSub(c.out.frames, s)
		c.wakeWriter()
	}
}

// Limit asks the server to end s once it has had total messages since it began.
func (c *Conn) Limit(s *Sub, total uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.limit = total; total > s.earlier {
		c.queueUnsub(s, total-s.earlier)
	}
}

// Unsubscribe ends s and drops what is still on its way.
func (c *Conn) Unsubscribe(s *Sub) {
	c.end(s)
	c.subs.remove(s)
}

// Fence unsubscribes s, but still delivers the messages that are on their way, and calls passed after
// the last of them. If there is no link, nothing is on its way: Fence then reports false and never
// calls passed.
func (c *Conn) Fence(s *Sub, passed func()) bool {
	c.end(s)
	waiting := c.Barrier(func(bool) {
		c.subs.remove(s)
		passed()
	})
	if !waiting {
		c.subs.remove(s)
	}
	return waiting
}

func (c *Conn) end(s *Sub) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queueUnsub(s, 0)
	s.ended = true
}

func (c *Conn) queueUnsub(s *Sub, after uint64) {
	if c.link != nil && !s.ended {
		c.out.frames = wire.AppendUnsub(c.out.frames, s.sid, after)
		c.wakeWriter()
	}
}
