// Package ws carries a stream of bytes over WebSocket. It works on a connection that
// its caller has opened: it can ask an HTTP proxy for a tunnel, and then upgrade.
package ws
