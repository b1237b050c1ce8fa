package conn

import "errors"

// A server that refuses a subscription for one of its limits does not say which that is. So a link
// never has two SUB frames without a PING between them, and the PONGs so far tell which one is meant.

// appendSub appends the frames that begin s on the current link. The caller holds c.mu.
func (c *Conn) appendSub(dst []byte, s *Sub) []byte {
	if c.subSincePing != nil {
		dst = c.appendPing(dst, nil)
	}
	c.subSincePing = s
	return s.appendFrames(dst)
}

// restoreSubs returns the frames that begin the lasting subscriptions on a new link, each
// with a PING of its own. The caller holds c.mu.
func (c *Conn) restoreSubs() (frames []byte) {
	for _, s := range c.subs.lasting() {
		frames = c.appendPing(c.appendSub(frames, s), nil)
		c.barriers.At(c.barriers.Len() - 1).alone = true
	}
	return frames
}

// endRefusedSub ends and returns the subscription that an -ERR is about, if there is one.
// Only the reader calls it.
func (c *Conn) endRefusedSub(err *ServerError) (s *Sub, wasLive bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := barrier{follows: c.subSincePing}
	if c.barriers.Len() > 0 {
		next = *c.barriers.At(0)
	}
	// A publish can be too long as well. So the first time that a SUB is, the link just
	// breaks. The next link tells for sure, and would otherwise break like all that follow.
	if s = next.follows; s == nil || !errors.Is(err, ErrMaxSubscriptions) && (!errors.Is(err, errLineTooLong) || !next.alone) {
		return nil, false
	}
	// One that has had a message was accepted. The server says the same before it hangs up
	// on a client whose limit has been lowered.
	if wasLive = !s.ended && s.received == s.earlier; wasLive {
		s.ended = true
		c.subs.remove(s)
	}
	return s, wasLive
}
