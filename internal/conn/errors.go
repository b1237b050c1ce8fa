package conn

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/reprise-go/reprise/internal/wire"
)

// The root package documents these errors.
var (
	ErrClosed             = errors.New("reprise: connection closed")
	ErrDraining           = errors.New("reprise: connection draining")
	ErrDisconnected       = errors.New("reprise: the link to the server is down")
	ErrNoServers          = errors.New("reprise: no server could be reached")
	ErrInvalidURL         = errors.New("reprise: invalid server URL")
	ErrInvalidConfig      = errors.New("reprise: invalid configuration")
	ErrNoResponders       = errors.New("reprise: no responders")
	ErrMaxPayload         = errors.New("reprise: message too large")
	ErrHeadersUnsupported = errors.New("reprise: the server does not support headers")
	ErrBufferFull         = errors.New("reprise: write buffer full")
	ErrUnsent             = errors.New("reprise: closed before the server confirmed all that was queued")
	ErrStaleConnection    = errors.New("reprise: stale connection")
	ErrTLSUnavailable     = errors.New("reprise: TLS was asked for, but the server does not offer it")
	ErrAuthorization      = errors.New("reprise: authorization violation")
	ErrAuthExpired        = errors.New("reprise: credentials expired or revoked")
	ErrPermission         = errors.New("reprise: permissions violation")
	ErrMaxConnections     = errors.New("reprise: the server takes no more connections")
	ErrMaxSubscriptions   = errors.New("reprise: the server takes no more subscriptions")
	ErrSlowConsumer       = errors.New("reprise: slow consumer")
)

var errLineTooLong = fmt.Errorf("%w: a line is longer than the server takes", wire.ErrProtocol)

// ServerError is the text of an -ERR frame.
type ServerError struct {
	Text string
	kind error
	// survivable says that the server keeps the link after this error.
	survivable bool
}

func (e *ServerError) Error() string { return "reprise: the server says " + strconv.Quote(e.Text) }

// Unwrap returns the sentinel that the text stands for, if any.
func (e *ServerError) Unwrap() error { return e.kind }

var serverErrors = []struct {
	phrase     string
	kind       error
	survivable bool
}{
	{"permissions violation", ErrPermission, true},
	{"maximum subscriptions", ErrMaxSubscriptions, true},
	{"invalid subject", wire.ErrInvalidSubject, true},
	{"invalid publish subject", wire.ErrInvalidSubject, true},
	{"authorization violation", ErrAuthorization, false},
	{"authentication expired", ErrAuthExpired, false},
	{"authentication revoked", ErrAuthExpired, false},
	{"stale connection", ErrStaleConnection, false},
	{"slow consumer", ErrSlowConsumer, false},
	{"maximum payload", ErrMaxPayload, false},
	{"maximum connections", ErrMaxConnections, false},
	{"maximum account active connections", ErrMaxConnections, false},
	{"connection throttling", ErrMaxConnections, false},
	{"maximum control line", errLineTooLong, false},
	{"unknown protocol operation", wire.ErrProtocol, false},
	{"invalid client protocol", wire.ErrProtocol, false},
	{"parser error", wire.ErrProtocol, false},
}

func newServerError(text []byte) *ServerError {
	e := &ServerError{Text: string(text)}
	lower := strings.ToLower(e.Text)
	for _, known := range serverErrors {
		if strings.Contains(lower, known.phrase) {
			e.kind, e.survivable = known.kind, known.survivable
			break
		}
	}
	return e
}

// PermissionError reports a publish or a subscription that the server refused.
type PermissionError struct {
	// Subscribe tells a refused subscription from a refused publish.
	Subscribe bool
	// Subject is the subject that was refused.
	Subject string
	// Queue is the queue group of a refused subscription, if it has one.
	Queue string
}

func (e *PermissionError) Error() string {
	switch {
	case !e.Subscribe:
		return fmt.Sprintf("%v: may not publish to %q", ErrPermission, e.Subject)
	case e.Queue != "":
		return fmt.Sprintf("%v: may not subscribe to %q in queue %q", ErrPermission, e.Subject, e.Queue)
	}
	return fmt.Sprintf("%v: may not subscribe to %q", ErrPermission, e.Subject)
}

// Unwrap returns ErrPermission.
func (e *PermissionError) Unwrap() error { return ErrPermission }

var permissionText = regexp.MustCompile(
	`^Permissions Violation for (Publish|Subscription)(?: with Reply of| to) ("(?:[^"\\]|\\.)*")(?: using queue ("(?:[^"\\]|\\.)*"))?(?: \(sid "(\d+)"\))?`)

// permission parses a permissions violation, and returns nil for any other error. If the server has
// withdrawn an existing subscription, sid is that subscription's id, and otherwise 0.
func (e *ServerError) permission() (_ *PermissionError, sid uint64) {
	match := permissionText.FindStringSubmatch(e.Text)
	if match == nil {
		return nil, 0
	}
	subject, _ := strconv.Unquote(match[2])
	queue, _ := strconv.Unquote(match[3])
	sid, _ = wire.ParseUint([]byte(match[4]))
	return &PermissionError{Subscribe: match[1] == "Subscription", Subject: subject, Queue: queue}, sid
}

// finalError marks a failure that no further dial can cure.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

func isFinal(err error) bool {
	_, final := errors.AsType[finalError](err)
	return final
}
