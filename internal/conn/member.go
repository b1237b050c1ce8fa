package conn

import (
	"maps"
	"slices"
)

// Member is something that receives on a connection and must hear of its fate: a
// subscription or a pull. Its methods are called with no lock held, and must not wait.
type Member interface {
	// LinkUp follows the restoring of the lasting subscriptions on a new link.
	LinkUp()
	// LinkDown follows the last message of a broken link.
	LinkDown()
	// Refused reports a permissions violation, which may be another member's.
	Refused(err *PermissionError)
	// Drain asks the member to finish what it has, and then to Leave.
	Drain()
	// Close ends the member. Acks can still be sent.
	Close(err error)
}

// Join adds a member. A drain waits until every member has left.
func (c *Conn) Join(m Member) error { return c.join(m, phaseDraining) }

// Adopt is Join for a member that takes over work from another, which it may do during a
// drain. Its Drain is then not called. Adopt reports false if the connection is closing.
func (c *Conn) Adopt(m Member) bool { return c.join(m, phaseClosing) == nil }

func (c *Conn) join(m Member, before phase) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refusal(before); err != nil {
		return err
	}
	c.members[m] = struct{}{}
	return nil
}

// Leave removes a member.
func (c *Conn) Leave(m Member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.members, m)
	c.changed.Broadcast()
}

// listMembers lets the caller, which holds c.mu, call the members once it does not.
func (c *Conn) listMembers() []Member { return slices.Collect(maps.Keys(c.members)) }

func (c *Conn) refused(err *PermissionError) {
	c.refuseRequests(err)
	c.mu.Lock()
	members := c.listMembers()
	c.mu.Unlock()
	for _, m := range members {
		m.Refused(err)
	}
}

// EnterLoop marks the calling goroutine as one that runs a user's callbacks for a
// member, until leave is called. A drain that such a callback starts cannot wait.
func (c *Conn) EnterLoop() (leave func()) {
	id := goroutineID()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.loops[id]++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.loops[id]--; c.loops[id] == 0 {
			delete(c.loops, id)
		}
	}
}

// InLoop reports whether the caller is inside a callback of one of the connection's members.
func (c *Conn) InLoop() bool {
	id := goroutineID()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.loops[id] > 0
}
