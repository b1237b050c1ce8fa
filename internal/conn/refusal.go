package conn

// A server that is at its limit of subscriptions refuses the next without saying which that
// is. So a link never has two SUB frames without a PING between them, and the PONGs so far
// tell which one a refusal answers.

// appendSub appends the frames that begin s on the current link. The caller holds c.mu.
func (c *Conn) appendSub(dst []byte, s *Sub) []byte {
	if c.subSincePing != nil {
		dst = c.appendPing(dst, nil)
	}
	c.subSincePing = s
	return s.appendFrames(dst)
}

// subInQuestion returns the subscription that the server is answering, if there is one.
// The caller holds c.mu.
func (c *Conn) subInQuestion() *Sub {
	if c.barriers.Len() > 0 {
		return c.barriers.At(0).follows
	}
	return c.subSincePing
}

// refuseSubscription ends the subscription that was one too many. Only the reader calls it.
func (c *Conn) refuseSubscription(l *link, err error) {
	c.mu.Lock()
	s := c.subInQuestion()
	// The same words come just before the server hangs up on a client whose limit was lowered.
	live := s != nil && !s.ended && s.received == s.earlier
	if live {
		s.ended = true
		c.subs.remove(s)
	}
	c.mu.Unlock()

	event := Event{Kind: EventError, Server: l.url, Err: err}
	if s != nil {
		event.Subject = s.subject
	}
	c.Emit(event)
	if live {
		s.sink.Reject(s, err)
	}
}
