package reprise

import (
	"context"
	"log/slog"
	"strconv"

	"github.com/reprise-go/reprise/internal/conn"
)

// EventKind says what has happened to a connection. Later releases may add kinds.
type EventKind uint8

const (
	// EventConnected reports the first link.
	EventConnected = EventKind(conn.EventConnected)
	// EventDisconnected reports, once, that a link broke. Err says why.
	EventDisconnected = EventKind(conn.EventDisconnected)
	// EventReconnected reports a new link, with the subscriptions restored.
	EventReconnected = EventKind(conn.EventReconnected)
	// EventClosed is the last event. Err is set if the connection gave up by itself.
	EventClosed = EventKind(conn.EventClosed)
	// EventServersDiscovered reports that the pool has grown.
	EventServersDiscovered = EventKind(conn.EventServersDiscovered)
	// EventLameDuck reports that the server is about to shut down. The connection reconnects when the
	// server drops the link, or sooner if Reconnect is called.
	EventLameDuck = EventKind(conn.EventLameDuck)
	// EventSlowConsumer reports that a subscription has begun to drop messages.
	EventSlowConsumer = EventKind(conn.EventSlowConsumer)
	// EventError reports an error that no call can return: an error from the server, failed reconnects,
	// or a JetStream pull that is recovering.
	EventError = EventKind(conn.EventError)
)

// String returns the kind's name in lower case.
func (k EventKind) String() string {
	switch k {
	case EventConnected:
		return "connected"
	case EventDisconnected:
		return "disconnected"
	case EventReconnected:
		return "reconnected"
	case EventClosed:
		return "closed"
	case EventServersDiscovered:
		return "servers discovered"
	case EventLameDuck:
		return "lame duck"
	case EventSlowConsumer:
		return "slow consumer"
	case EventError:
		return "error"
	}
	return "EventKind(" + strconv.Itoa(int(k)) + ")"
}

// Event is something that has happened to a connection.
type Event struct {
	Kind EventKind
	// Server is the URL of the server concerned, without credentials, if there is one.
	Server string
	// Subject is the subject of the subscription or the publish concerned, if there is one.
	Subject string
	// Dropped counts lost messages. With EventSlowConsumer, it is how many the subscription has dropped
	// so far. With EventError, it is how many queued publishes were dropped because the server of a new
	// link would have refused them.
	Dropped uint64
	// Err is the cause, for the kinds that have one.
	Err error
}

// notify logs an event and passes it to the user's callback.
func notify(logger *slog.Logger, onEvent func(Event), from conn.Event) {
	e := Event{Kind: EventKind(from.Kind), Server: from.Server, Subject: from.Subject, Dropped: from.Dropped, Err: from.Err}

	level := slog.LevelDebug
	if e.Kind == EventReconnected || e.Kind == EventLameDuck {
		level = slog.LevelInfo
	}
	var attrs []slog.Attr
	if e.Server != "" {
		attrs = append(attrs, slog.String("server", e.Server))
	}
	if e.Subject != "" {
		attrs = append(attrs, slog.String("subject", e.Subject))
	}
	if e.Err != nil {
		level, attrs = slog.LevelWarn, append(attrs, slog.String("error", e.Err.Error()))
	}
	if logger == nil {
		logger = slog.Default()
	}
	logger.LogAttrs(context.Background(), level, "reprise: "+e.Kind.String(), attrs...)

	if onEvent != nil {
		onEvent(e)
	}
}
