package natstest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// Ports come from below the ephemeral range, which systems use for outgoing connections and for
// listeners on port 0. So neither of those takes a server's port while the server is stopped.
const (
	firstPort = 20000
	portCount = 12000
)

// port is a reserved TCP port. We hold the UDP port of the same number as a lock: that works across
// processes, and the system releases it if the holder dies.
type port struct {
	number int
	lock   *net.UDPConn
}

// ReservePort returns a free loopback TCP port that no other user of this package gets until the
// test ends. Use it for a leaf node or gateway listener.
func ReservePort(tb testing.TB) int {
	tb.Helper()
	p, err := reservePort()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(p.release)
	return p.number
}

func reservePort() (p *port, err error) {
	for range 200 {
		if p, err = lockPort(firstPort + rand.IntN(portCount)); err == nil {
			return p, nil
		}
	}
	return nil, fmt.Errorf("natstest: no free port: %w", err)
}

func lockPort(number int) (*port, error) {
	loopback := net.IPv4(127, 0, 0, 1)
	lock, err := net.ListenUDP("udp4", &net.UDPAddr{IP: loopback, Port: number})
	if err != nil {
		return nil, err
	}
	probe, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback, Port: number})
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	_ = probe.Close()
	return &port{number: number, lock: lock}, nil
}

func (p *port) addr() string { return "127.0.0.1:" + strconv.Itoa(p.number) }

func (p *port) release() {
	if p != nil {
		_ = p.lock.Close()
	}
}
