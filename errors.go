package reprise

import (
	"errors"

	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/wire"
)

// Errors in the caller's input. Nothing was sent, and the connection stays usable.
var (
	// ErrInvalidURL reports a server URL that cannot be read.
	ErrInvalidURL = conn.ErrInvalidURL
	// ErrInvalidConfig reports a config or an option that cannot work.
	ErrInvalidConfig = conn.ErrInvalidConfig
	// ErrInvalidSubject reports a subject that is empty or too long, has an empty
	// token or a misplaced wildcard, or holds white space or a control character.
	ErrInvalidSubject = wire.ErrInvalidSubject
	// ErrInvalidName reports a queue, stream or consumer name that cannot be sent.
	ErrInvalidName = wire.ErrInvalidName
	// ErrMaxPayload reports a message that is larger, with its header, than the server takes.
	ErrMaxPayload = conn.ErrMaxPayload
	// ErrHeadersUnsupported reports a message with a header, or a call that needs headers,
	// on a server that has no_header_support set.
	ErrHeadersUnsupported = conn.ErrHeadersUnsupported
)

// Errors of the connection's state.
var (
	// ErrClosed reports a connection that has ended.
	ErrClosed = conn.ErrClosed
	// ErrDraining reports a call that a draining connection no longer takes.
	ErrDraining = conn.ErrDraining
	// ErrDisconnected reports that there is no link. From a request it means that
	// the link broke before the reply: the request may or may not have arrived.
	ErrDisconnected = conn.ErrDisconnected
	// ErrBufferFull reports that a frame found no room in the write buffer, and was not sent.
	ErrBufferFull = conn.ErrBufferFull
	// ErrUnsent reports that Close ended the connection before the server had confirmed all that was queued.
	ErrUnsent = conn.ErrUnsent
	// ErrNoResponders reports a request to a subject that nobody listens on.
	ErrNoResponders = conn.ErrNoResponders
	// ErrUnsubscribed reports a subscription that has ended and has no message left.
	ErrUnsubscribed = errors.New("reprise: subscription ended")
	// ErrSlowConsumer reports that messages were dropped because they were not
	// received in time: by a subscription at its limits, or by the server.
	ErrSlowConsumer = conn.ErrSlowConsumer
)

// Errors of a server or of the link to it. They come from Connect, or in an Event.
var (
	// ErrNoServers reports that no server of the pool accepted the connection. It wraps each one's reason.
	ErrNoServers = conn.ErrNoServers
	// ErrTLSUnavailable reports a server that offers no TLS when TLS was asked for.
	ErrTLSUnavailable = conn.ErrTLSUnavailable
	// ErrAuthorization reports credentials that the server refused.
	ErrAuthorization = conn.ErrAuthorization
	// ErrAuthExpired reports credentials that have expired or were revoked.
	ErrAuthExpired = conn.ErrAuthExpired
	// ErrPermission matches every PermissionError.
	ErrPermission = conn.ErrPermission
	// ErrMaxConnections reports a server or an account at its limit of connections.
	ErrMaxConnections = conn.ErrMaxConnections
	// ErrMaxSubscriptions reports a connection at the server's limit of subscriptions. The subscription
	// that exceeded the limit ends with this error. A request fails with it if the subscription for its
	// reply was refused.
	ErrMaxSubscriptions = conn.ErrMaxSubscriptions
	// ErrStaleConnection reports a link on which one side stopped answering or reading.
	ErrStaleConnection = conn.ErrStaleConnection
	// ErrProtocol reports bytes that are not the NATS protocol.
	ErrProtocol = wire.ErrProtocol
	// ErrFrameTooLarge reports a frame from the server above this client's limits.
	ErrFrameTooLarge = wire.ErrFrameTooLarge
)

// ServerError is an error that the server sent. Its field Text has the server's exact words. With
// [errors.Is] it matches the error of this package that the text stands for, if there is one.
type ServerError = conn.ServerError

// PermissionError reports an operation that the server's permissions refused. If its field Subscribe is
// set, that was a subscription to Subject, in the queue group Queue. Otherwise it was a publish to
// Subject. A refused request or subscription fails with this error, and every refusal is also reported
// in an [Event].
type PermissionError = conn.PermissionError
