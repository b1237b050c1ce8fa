package conn

import (
	"maps"
	"slices"
)

// Member is something that receives on a connection, such as a subscription or a pull. The connection
// tells its members when the link changes and when it drains or closes, and a drain waits for them. The
// methods are called with no lock held, and must not block.
type Member interface {
	// LinkUp is called on a new link, once the lasting subscriptions are queued to be restored.
	LinkUp()
	// LinkDown is called after the last message of a broken link has been delivered.
	LinkDown()
	// Refused reports a permissions violation. Every member gets it, and must check whether it is concerned.
	Refused(err *PermissionError)
	// Drain asks the member to finish what it has, and then to Leave.
	Drain()
	// Close ends the member. Acks can still be sent.
	Close(err error)
}

// Join adds a member. A drain waits until every member has left.
func (c *Conn) Join(m Member) error { return c.join(m, phaseDraining) }

// Adopt is like Join, but is also allowed during a drain. It is for a member that takes over work from
// another. A drain that has already begun does not call the new member's Drain. Adopt reports false if
// the connection is closing.
func (c *Conn) Adopt(m Member) bool { return c.join(m, phaseClosing) == nil }

func (c *Conn) join(m Member, before phase) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.phaseError(before); err != nil {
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

// listMembers returns a copy of the set of members, so that they can be called after c.mu is released.
// The caller holds c.mu.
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

// EnterLoop marks the calling goroutine as one that runs a user's callbacks for a member, until leave
// is called. A drain that is started from such a callback would wait for itself, so it runs in the background.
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
