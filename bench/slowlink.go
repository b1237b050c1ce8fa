package main

import (
	"bytes"
	"context"
	"net"
	"time"
)

// A slowLink relays one connection, and delays each byte by half a round trip in each direction.
// It does not limit the bandwidth.
type slowLink struct{ listener net.Listener }

func newSlowLink(ctx context.Context, target string, roundTrip time.Duration) (*slowLink, error) {
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		_ = server.Close()
		return nil, err
	}
	go func() {
		defer server.Close()
		if client, err := listener.Accept(); err == nil {
			go copyLate(client, server, roundTrip/2)
			copyLate(server, client, roundTrip/2)
		}
	}()
	return &slowLink{listener}, nil
}

func (l *slowLink) addr() string { return l.listener.Addr().String() }

func (l *slowLink) close() { _ = l.listener.Close() }

// copyLate copies until from ends, and then closes to.
func copyLate(to, from net.Conn, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 1<<14)
	go func() {
		defer close(inFlight)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			inFlight <- packet{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	defer to.Close()
	for p := range inFlight {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // A link that has broken fails the run.
	}
}
