package core_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// The things that a peer can do with a link.
func accept(l *testkit.Link) { l.Handshake(); l.Idle() }
func hangUp(*testkit.Link)   {}
func deny(l *testkit.Link) {
	l.Send(testkit.Info)
	l.Await("PING")
	l.Send("-ERR 'Authorization Violation'\r\n")
}

// inTurn returns a peer that plays one script for each link, and repeats the last.
func inTurn(t *testing.T, scripts ...func(*testkit.Link)) *testkit.Peer {
	t.Helper()
	return newPeer(t, func(l *testkit.Link) { scripts[min(l.Number, len(scripts))-1](l) })
}

func TestRefusalsWithOtherFailuresBetweenThemAreNotFinal(t *testing.T) {
	t.Parallel()
	reset := (*testkit.Link).Reset
	c := connectWith(t, inTurn(t, deny, reset, reset, reset, deny, accept).URL(), reprise.Config{RetryFirstConnect: true})
	c.flush()
}

func TestOneServersRefusalsLeaveTheOthersTheirTurn(t *testing.T) {
	t.Parallel()
	urls := inTurn(t, deny).URL() + "," + inTurn(t, hangUp, accept).URL()
	c := connectWith(t, urls, reprise.Config{RetryFirstConnect: true, KeepOrder: true})
	c.flush()
}

func TestAnOutageIsReportedOnce(t *testing.T) {
	t.Parallel()
	const dials = 40
	balancer := func() *testkit.Peer {
		return newPeer(t, func(l *testkit.Link) {
			switch {
			case l.Number > dials:
				accept(l)
			case l.Number%2 == 0:
				l.Reset()
			case l.Number%3 == 0:
				l.Send(testkit.Info)
				l.Reset()
			}
		})
	}
	c := connectWith(t, balancer().URL()+","+balancer().URL(), reprise.Config{RetryFirstConnect: true})
	c.event(reprise.EventConnected, 1)
	assert.Len(t, c.seen(reprise.EventError), 1)
}

func TestEachKindOfFailureIsReportedOnceInEachOutage(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	sealed := func(context.Context) (string, error) {
		if n := calls.Add(1); n < 4 {
			return "", fmt.Errorf("the vault is sealed (request %d)", n)
		}
		return "token", nil
	}
	drop := func(l *testkit.Link) { l.Handshake() }
	peer := inTurn(t, hangUp, accept, accept, hangUp, accept, deny, hangUp, deny, drop, hangUp, hangUp, accept)
	c := connectWith(t, peer.URL(), reprise.Config{RetryFirstConnect: true, Auth: reprise.Auth{TokenFunc: sealed}})
	c.event(reprise.EventReconnected, 1)

	reported := c.seen(reprise.EventError)
	require.Len(t, reported, 4)
	for i, cause := range []string{"closed the connection", "the vault is sealed", "Authorization Violation", "closed the connection"} {
		assert.ErrorContains(t, reported[i].Err, cause)
	}
}

func TestAdvertisedAddressesMayHoldMoreThanAnAddress(t *testing.T) {
	t.Parallel()
	s := serve(t, "authorization { token: ours }")
	_, port, err := net.SplitHostPort(s.Addr())
	require.NoError(t, err)
	// A server puts brackets around any host with a colon in it.
	for _, advertised := range []string{"secret@" + s.Addr(), "u:secret@" + s.Addr(), "[u:secret@127.0.0.1]:" + port, "nats://u:secret@" + s.Addr()} {
		seed := inTurn(t, func(l *testkit.Link) {
			l.Send(strings.Replace(testkit.Info, "{", fmt.Sprintf(`{"connect_urls":[%q],`, advertised), 1))
			l.Await("PING")
			l.Send("PONG\r\n")
		}, hangUp)
		c := connectWith(t, seed.URL(), reprise.Config{Auth: reprise.Auth{Token: "ours"}, MaxReconnects: 2})
		require.ElementsMatch(t, []string{seed.URL(), s.URL()}, c.Servers(), advertised)
		assert.Equal(t, s.URL(), c.event(reprise.EventReconnected, 1).Server)
	}
}
