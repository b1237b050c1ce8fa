package acking

import (
	"sync"
	"sync/atomic"

	"github.com/reprise-go/reprise/ack"
)

// The bits of a guard's state. They are independent: a lease can be lost while a
// final ack awaits its confirmation.
const (
	settled    uint32 = 1 << iota // A final ack has been sent and not retracted.
	noProgress                    // A final ack may have arrived, so progress acks are refused.
	revoked                       // The holder has given the delivery up.
	tried                         // A final ack has been tried, whatever came of it.
	doubtful                      // The lease may have lapsed before a progress ack renewed it.
	nakSent                       // The final ack that was sent is a NAK.
	undone                        // The consumer has been reset to before the message.
)

// guard lets one final ack through for a delivery, and no progress ack after it:
// that would replace a NAK's delay with the consumer's AckWait. The zero value is
// open. It is safe for concurrent use.
type guard struct {
	mu    sync.Mutex // Makes the check and the send one step.
	state atomic.Uint32
}

// do calls send if an ack of this kind may go out, and returns its error. A final
// ack closes the guard only if send succeeds, so a failed one can be tried again.
func (g *guard) do(kind ack.Kind, send func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()

	switch state := g.state.Load(); {
	case state&settled != 0:
		return ack.ErrAlreadyAcked
	case state&revoked != 0:
		return ack.ErrLeaseLost
	case state&noProgress != 0 && !kind.Final():
		return ack.ErrAlreadyAcked
	}
	err := send()
	switch {
	case !kind.Final():
	case err == nil && kind == ack.Nak:
		g.state.Or(settled | noProgress | tried | nakSent)
	case err == nil:
		g.state.Or(settled | noProgress | tried)
	default:
		g.state.Or(tried)
	}
	return err
}

// acked reports whether a final ack has been sent and not retracted.
func (g *guard) acked() bool { return g.state.Load()&settled != 0 }

// finished reports whether a final ack has been tried, or the guard has been revoked.
func (g *guard) finished() bool { return g.state.Load()&(tried|revoked) != 0 }

func (g *guard) undo() { g.state.Or(revoked | undone) }

func (g *guard) isUndone() bool { return g.state.Load()&undone != 0 }

func (g *guard) doubt() { g.state.Or(doubtful) }

func (g *guard) inDoubt() bool { return g.state.Load()&doubtful != 0 }

// retract takes back a final ack that the server did not confirm, so that another
// may be sent. Progress acks stay refused, since the first may yet arrive.
func (g *guard) retract() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.state.And(^(settled | nakSent))
}

// revoke makes every later ack fail with ErrLeaseLost. If a final ack has been sent and not retracted,
// later acks keep failing with ErrAlreadyAcked.
func (g *guard) revoke() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.state.Or(revoked)
}
