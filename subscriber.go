package reprise

import (
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/slab"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

// sharedBacklog is how many queued messages a subscription may have before it gets slabs of its own. A
// message in one of the connection's slabs keeps the other messages in that slab from being freed, and
// the pending limits do not count that memory.
const sharedBacklog = 256

// subscriber is a Subscription as the connection sees it.
type subscriber Subscription

func (r *subscriber) Deliver(f *wire.Frame, _ clock.Instant) {
	if r.slab != nil {
		r.incoming = append(r.incoming, conn.NewMsgIn(r.slab, f))
	} else {
		r.incoming = append(r.incoming, r.conn.NewMsg(f))
	}
}

func (r *subscriber) Commit() int {
	s := (*Subscription)(r)
	s.mu.Lock()
	for _, m := range s.incoming {
		s.admit(m)
	}
	if s.slab == nil && s.queue.Len() > sharedBacklog {
		s.slab = new(slab.Slab[msg.Msg])
	}
	s.wakeWaiter()
	s.mu.Unlock()
	clear(s.incoming)
	s.incoming = s.incoming[:0]
	return 0
}

// Reject ends the subscription with err, after the messages that are queued from earlier links.
func (r *subscriber) Reject(_ *conn.Sub, err error) { (*Subscription)(r).cutOff(err) }

// pendingSize is what a message adds to the pending counts.
type pendingSize struct{ header, payload int }

func sizeOf(m *msg.Msg) pendingSize { return pendingSize{len(m.Header.String()), len(m.Data)} }

func (s *Subscription) admit(m *msg.Msg) {
	if s.sealed {
		return
	}
	s.stats.Arrived++
	if size := sizeOf(m); s.exceeds(size, s.maxMsgs, s.maxBytes) {
		s.drop()
	} else {
		if s.behind {
			m = m.Clone() // Otherwise it would keep the dropped messages in its slab from being freed.
			s.behind = s.exceeds(pendingSize{}, s.maxMsgs-s.maxMsgs/2, s.maxBytes-s.maxBytes/2)
		}
		s.queue.Push(m)
		s.stats.PendingMessages++
		s.stats.PendingBytes += size.payload
		s.headerBytes += size.header
		s.dropping = false
	}
	if s.stats.Arrived == s.limit {
		s.seal()
	}
}

// exceeds reports whether one more message of this size would exceed maxMsgs or maxBytes. A limit of 0
// or less is no limit.
func (s *Subscription) exceeds(size pendingSize, maxMsgs, maxBytes int) bool {
	return maxMsgs > 0 && s.stats.PendingMessages >= maxMsgs ||
		maxBytes > 0 && size.header+size.payload > maxBytes-s.headerBytes-s.stats.PendingBytes
}

// drop counts a dropped message. The receiver gets one ErrSlowConsumer for each gap. An event is raised
// only when the subscription has newly fallen behind.
func (s *Subscription) drop() {
	if s.stats.Dropped++; !s.dropping {
		s.dropping, s.gapUnreported = true, true
	}
	if !s.behind {
		s.behind = true
		s.conn.Emit(conn.Event{Kind: conn.EventSlowConsumer, Subject: s.subject, Dropped: s.stats.Dropped, Err: ErrSlowConsumer})
	}
}

func (*subscriber) LinkUp() {}

func (r *subscriber) LinkDown() {
	if r.request != "" {
		(*Subscription)(r).cutOff(ErrDisconnected)
	}
}

func (r *subscriber) Refused(err *PermissionError) {
	ownSubscription := err.Subscribe && err.Subject == r.subject && err.Queue == r.group
	ownRequest := !err.Subscribe && r.request != "" && err.Subject == r.request
	if ownSubscription || ownRequest {
		r.Close(err)
	}
}

func (r *subscriber) Drain() {
	s := (*Subscription)(r)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining || s.sealed {
		return
	}
	if s.draining = true; s.request != "" {
		s.cause = ErrDraining
	}
	waiting := s.conn.Fence(s.route, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.seal()
	})
	if !waiting {
		s.seal()
	}
}

func (r *subscriber) Close(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	(*Subscription)(r).end(err)
}
