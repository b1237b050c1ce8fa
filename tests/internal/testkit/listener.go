package testkit

import (
	"context"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// listener serves each loopback connection in a goroutine until the test ends.
type listener struct {
	addr      string
	transport Transport
}

func listen(tb testing.TB, transport Transport, serve func(ctx context.Context, conn net.Conn, link int)) listener {
	tb.Helper()
	ln, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	// The test's own context ends before the cleanups that close clients through these links.
	ctx, cancel := context.WithCancel(context.WithoutCancel(tb.Context()))
	var wg sync.WaitGroup
	wg.Go(func() {
		for link := 1; ; link++ {
			conn, err := ln.Accept()
			if err != nil {
				return
			}
			wg.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				if transport == TCP {
					serve(ctx, conn, link)
				} else if upgraded, err := acceptWebSocket(conn); err == nil {
					serve(ctx, upgraded, link)
				}
			})
		}
	})
	tb.Cleanup(func() {
		_ = ln.Close()
		cancel()
		wg.Wait()
	})
	return listener{addr: ln.Addr().String(), transport: transport}
}

// Addr returns the host and port to connect to.
func (l listener) Addr() string { return l.addr }

// URL returns the URL to connect to.
func (l listener) URL() string { return l.transport.Scheme() + l.addr }
