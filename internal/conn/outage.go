package conn

import (
	"crypto/tls"
	"errors"
	"net"

	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/internal/ws"
)

// maxFailureKinds bounds the kinds of failure that one outage remembers. Some kinds are texts from a
// server, so their number has no other limit.
const maxFailureKinds = 32

// outage remembers the kinds of failure since the last link, so that each is reported once. The errors'
// texts cannot be compared instead, since they hold local ports, times and request ids.
type outage struct {
	kinds      map[string]bool
	hasNewKind bool
}

func (o *outage) note(failure error) {
	kind := kindOf(failure)
	if o.kinds[kind] || len(o.kinds) == maxFailureKinds {
		return
	}
	if o.kinds == nil {
		o.kinds = make(map[string]bool)
	}
	o.kinds[kind], o.hasNewKind = true, true
}

// reportOutage emits the error of a failed round of dials as an event, if the round had a new kind of failure.
func (c *Conn) reportOutage(err error) {
	if c.outage.hasNewKind {
		c.outage.hasNewKind = false
		c.Emit(Event{Kind: EventError, Err: err})
	}
}

// setupError is a failure on our own side: a file that cannot be read, or a user's callback.
type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }

// kindOf classifies a failure to connect, so that failures with different remedies get different kinds.
func kindOf(failure error) string {
	if errors.As(failure, new(setupError)) {
		return "setup"
	}
	if said, ok := errors.AsType[*ServerError](failure); ok {
		return said.Error()
	}
	if status, ok := errors.AsType[*ws.StatusError](failure); ok && status.Code < 500 {
		return status.Error() // A balancer with no backend answers 502, 503 or 504 by turns.
	}
	if op, ok := errors.AsType[*net.OpError](failure); ok && op.Op == "remote error" ||
		errors.As(failure, new(*tls.CertificateVerificationError)) || errors.Is(failure, ErrTLSUnavailable) {
		return "TLS"
	}
	if errors.Is(failure, wire.ErrProtocol) || errors.As(failure, new(tls.RecordHeaderError)) {
		return "protocol"
	}
	return "unreachable"
}
