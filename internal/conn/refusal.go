package conn

import "errors"

// A server that refuses a subscription for one of its limits does not say which that is. So a link
// has a PING after each SUB, at the latest before the next, and the PONGs so far tell which one is meant.

// appendSub appends the frames that begin s on the current link. The caller holds c.mu.
func (c *Conn) appendSub(dst []byte, s *Sub) []byte {
	if c.subSincePing != nil {
		dst = c.appendPing(dst, nil)
	}
	c.subSincePing = s
	return s.appendFrames(dst)
}

// takeBatch hands the queued frames to whoever writes them. A SUB among them gets its PING now, so that
// it is soon known to be accepted: on a reload, the server refuses in the same words and means no SUB.
// The caller holds c.mu.
func (c *Conn) takeBatch() batch {
	if c.subSincePing != nil {
		c.out.frames = c.appendPing(c.out.frames, nil)
	}
	return c.out.take()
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
func (c *Conn) endRefusedSub(err *ServerError) (s *Sub, wasLive bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.barriers.Len() == 0 {
		return nil, false
	}
	next := c.barriers.At(0)
	// A line that is too long may also be a publish, so it is blamed on a SUB only if nothing else
	// was sent with that. The server hangs up, and the next link restores each SUB alone.
	aboutSub := errors.Is(err, ErrMaxSubscriptions) || errors.Is(err, errLineTooLong) && next.alone
	if s = next.follows; s == nil || !aboutSub {
		return nil, false
	}
	if wasLive = !s.ended; wasLive {
		s.ended = true
		c.subs.remove(s)
	}
	return s, wasLive
}
