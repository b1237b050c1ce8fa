package pull

import "sync"

const (
	// budgetBytes is how many bytes all pulls of a connection together may have on their way. A server
	// drops a client for which it has buffered 64 MiB, and replies, core messages and framing need a
	// share of that.
	budgetBytes = 40 << 20
	// lastingBytes is the part of the budget that lasting pulls may hold.
	lastingBytes = 28 << 20
)

// Budget divides among the pulls of a connection the bytes that the server may buffer for it.
//
// An open pull can bring all that it has asked for at any moment, but may also sit idle until it
// expires. So there are two kinds of pull:
//   - A lasting pull, the usual kind, may stay open for long. It never waits for the budget, but gets
//     only a share, which shrinks as more lasting pulls are open.
//   - A brief pull follows when the server reports that a message does not fit that share. It waits its
//     turn for a larger part of the budget, and returns it within moments.
//
// The zero value is ready to use, and it is safe for concurrent use.
type Budget struct {
	mu            sync.Mutex
	used, lasting int
	lastingClaims int
	waiting       []*Claim
}

// Claim is one machine's part of a [Budget]. The budget's lock guards it.
type Claim struct {
	budget *Budget
	wake   func()

	held      int
	isLasting bool
	// least is the number of bytes that the claim waits for in the budget's queue, or 0. turn says that
	// its turn has come, and that those bytes are reserved for it.
	least int
	turn  bool
}

// NewClaim returns a claim that holds nothing. When room that it waits for has become
// free, wake is called on a goroutine of its own, and must lead to a call of Hold.
func (b *Budget) NewClaim(wake func()) *Claim { return &Claim{budget: b, wake: wake} }

// Hold sets the claim to the number of bytes that its open pulls can still bring, and returns the rest
// to the budget.
func (c *Claim) Hold(bytes int) {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	c.set(bytes, c.isLasting)
	c.turn = false
	for len(b.waiting) > 0 && b.admits(b.waiting[0].least) {
		next := b.waiting[0]
		b.waiting[0], b.waiting = nil, b.waiting[1:]
		if next.held == 0 {
			next.set(next.least, false)
			next.turn = true
		}
		next.least = 0
		go next.wake()
	}
}

// takeLasting returns from 1 to want bytes for a pull that may stay open for long.
func (c *Claim) takeLasting(want int) int {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if !c.isLasting {
		c.set(0, true)
	}
	claims := b.lastingClaims
	if c.held == 0 {
		claims++
	}
	free := min(lastingBytes-b.lasting, budgetBytes-b.used)
	share := min(want, max(free/(3*claims), 1))
	c.set(c.held+share, true)
	return share
}

// takeBrief returns from least to want bytes for the claim's only pull, which must end within
// moments. If there is no room it returns 0, and the claim waits its turn.
func (c *Claim) takeBrief(least, want int) int {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	c.set(0, false)
	if !c.turn && (len(b.waiting) > 0 || !b.admits(least)) {
		if c.least == 0 {
			b.waiting = append(b.waiting, c)
		}
		c.least = least
		return 0
	}
	c.turn = false
	c.set(min(want, max(least, (budgetBytes-b.used)/2)), false)
	return c.held
}

// admits reports whether a brief pull of this size may start. If no other brief pull is open, it may
// even if it does not fit, so that no message is too large to be pulled.
func (b *Budget) admits(bytes int) bool { return bytes <= budgetBytes-b.used || b.used == b.lasting }

func (c *Claim) set(bytes int, lasting bool) {
	c.count(-1)
	c.held, c.isLasting = bytes, lasting
	c.count(+1)
}

func (c *Claim) count(sign int) {
	b := c.budget
	if b.used += sign * c.held; c.isLasting && c.held > 0 {
		b.lasting += sign * c.held
		b.lastingClaims += sign
	}
}
