//go:build !linux

package conn

import "net"

// quietSocket cannot be muted: that relies on how Linux treats a socket's low-water mark.
type quietSocket struct{ net.Conn }

func newQuietSocket(socket net.Conn) *quietSocket { return &quietSocket{socket} }

func (*quietSocket) mute() {}
