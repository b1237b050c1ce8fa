package conn

import "errors"

// When a server refuses a subscription because of one of its limits, the -ERR does not name the
// subscription. So each SUB is followed by a PING, at the latest just before the next SUB. The server
// answers in order, so the refused subscription is the one before the oldest unanswered PING.

// appendSub appends the frames that begin s on the current link. The caller holds c.mu.
func (c *Conn) appendSub(dst []byte, s *Sub) []byte {
	if c.subSincePing != nil {
		dst = c.appendPing(dst, nil)
	}
	c.subSincePing = s
	return s.appendFrames(dst)
}

// takeBatch takes the queued frames out of the outbox, to be written. If the last SUB has no PING yet,
// it adds one, so that the SUB is soon known to be accepted. Otherwise the SUB could be blamed for the
// identical -ERR that a server sends after a config reload. The caller holds c.mu.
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

// endRefusedSub ends and returns the subscription that an -ERR is about, or nil. wasLive is false if
// the subscription had ended already.
func (c *Conn) endRefusedSub(err *ServerError) (s *Sub, wasLive bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.barriers.Len() == 0 {
		return nil, false
	}
	next := c.barriers.At(0)
	// A control line that is too long may also be that of a publish, so it is blamed on a SUB only if
	// nothing else was sent with the SUB. The server hangs up after this error, and the next link
	// restores each SUB alone, which finds the culprit.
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
