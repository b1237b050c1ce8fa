package reprise

import (
	"fmt"
	"strconv"

	"github.com/reprise-go/reprise/internal/conn"
)

// Status is the state of a connection.
type Status uint8

const (
	// Connecting is the state before the first link, with RetryFirstConnect.
	Connecting = Status(conn.Connecting)
	// Connected means that a link is up.
	Connected = Status(conn.Connected)
	// Reconnecting means that the link broke and the next is being dialled.
	Reconnecting = Status(conn.Reconnecting)
	// Draining lasts from the call of Drain until the connection is closed.
	Draining = Status(conn.Draining)
	// Closed is final.
	Closed = Status(conn.Closed)
)

// String returns the state's name in lower case.
func (s Status) String() string {
	switch s {
	case Connecting:
		return "connecting"
	case Connected:
		return "connected"
	case Reconnecting:
		return "reconnecting"
	case Draining:
		return "draining"
	case Closed:
		return "closed"
	}
	return "Status(" + strconv.Itoa(int(s)) + ")"
}

// Status returns the connection's state.
func (c *Conn) Status() Status { return Status(c.engine().Status()) }

// Stats counts a connection's traffic, acks and API calls included. Bytes are
// those of headers and payloads.
type Stats struct {
	InMsgs, InBytes, OutMsgs, OutBytes, Reconnects uint64
}

// Stats returns the traffic since Connect.
func (c *Conn) Stats() Stats { return Stats(c.engine().Stats()) }

// Servers returns the URLs of the pool, given and discovered, without credentials.
func (c *Conn) Servers() []string { return c.engine().Servers() }

// SetServers replaces the pool, discovered servers included, with urls as Connect
// takes them. The current link stays until it breaks or Reconnect is called.
func (c *Conn) SetServers(urls string) error { return c.engine().SetServers(urls) }

// Buffered returns how many bytes are queued and wait to be written.
func (c *Conn) Buffered() int { return c.engine().Buffered() }

// ServerInfo describes a server, as the server itself reports it.
type ServerInfo struct {
	// URL is where the server was reached, without credentials. It is empty
	// while there is no link.
	URL string

	ID, Name, Version string
	// Cluster and Domain are the names of its cluster and its JetStream domain, if any.
	Cluster, Domain string
	// MaxPayload is the size of the largest message that it takes, header included.
	MaxPayload int64
	// JetStream says whether the server runs JetStream. APILevel is the level of its JetStream API.
	JetStream bool
	APILevel  int
	// LameDuck says that the server is about to shut down.
	LameDuck bool

	// ClientID and ClientIP are this connection as the server sees it.
	ClientID uint64
	ClientIP string
}

// AtLeast reports whether the server's version is major.minor or later.
func (s ServerInfo) AtLeast(major, minor int) bool {
	var gotMajor, gotMinor int
	if _, err := fmt.Sscanf(s.Version, "%d.%d", &gotMajor, &gotMinor); err != nil {
		return false
	}
	return gotMajor > major || gotMajor == major && gotMinor >= minor
}

// ServerInfo describes the current server, or the last one while there is no link.
func (c *Conn) ServerInfo() ServerInfo {
	info := c.engine().Info()
	return ServerInfo{
		URL: c.engine().URL(),
		ID:  info.ServerID, Name: info.ServerName, Version: info.Version,
		Cluster: info.Cluster, Domain: info.Domain,
		MaxPayload: info.MaxPayload,
		JetStream:  info.JetStream, APILevel: info.APILevel,
		LameDuck: info.LameDuck,
		ClientID: info.ClientID, ClientIP: info.ClientIP,
	}
}
