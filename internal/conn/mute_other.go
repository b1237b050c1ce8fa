//go:build !linux

package conn

import "net"

// muter relies on how Linux treats a socket's low-water mark.
type muter struct{}

func newMuter(net.Conn) *muter { return nil }

func (*muter) mute() bool { return false }

func (*muter) unmute() error { return nil }
