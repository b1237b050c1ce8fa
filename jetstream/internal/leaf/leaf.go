// Package leaf helps to limit the size of messages for a stream beyond a leaf node. When a message
// on a leaf node's link exceeds the max_payload of the receiving side, the server closes the link
// for all its clients. A client knows only the limit of its own server.
package leaf

import "github.com/reprise-go/reprise/jetstream"

// defaultMaxPayload is the max_payload of a server whose config does not set one.
const defaultMaxPayload = 1 << 20

// IsLocal reports whether a stream is on the connection's own server, or in its cluster.
func IsLocal(s *jetstream.Stream) bool {
	server, info := s.Client().Conn().ServerInfo(), s.CachedInfo()
	if info.Cluster != nil && info.Cluster.Name != "" {
		return info.Cluster.Name == server.Cluster
	}
	return server.JetStream && info.Domain == server.Domain
}

// MaxPayload returns the max_payload of the connection's server, capped at the default, because the
// server on the other side of a link may have the default.
func MaxPayload(js *jetstream.Client) int {
	limit := js.Conn().ServerInfo().MaxPayload
	if limit <= 0 {
		return defaultMaxPayload
	}
	return int(min(limit, defaultMaxPayload))
}
