package acking

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// otherClient is a watchedPublisher that counts the plain NAKs.
type otherClient struct {
	mu        sync.Mutex
	id        uint64
	plainNaks int
	// fragile says that its link breaks after each plain NAK.
	fragile bool
}

func (c *otherClient) Publish(_ string, data []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.Equal(data, []byte("-NAK")) {
		if c.plainNaks++; c.fragile {
			c.id++
		}
	}
	return nil
}

func (c *otherClient) GetClientID() (uint64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.id, nil
}

func (*otherClient) ConnectedServerId() string        { return "server" } //nolint:revive // The name is that of nats.go.
func (*otherClient) FlushTimeout(time.Duration) error { return nil }

// retry has three messages wrapped and retried together, and returns how many of them the relay timed.
func (c *otherClient) retry(t *testing.T, r *Relay) int {
	for seq := range 3 {
		ticket := new(Ticket)
		r.Acker().IssueNow(ticket, fmt.Sprintf("$JS.ACK.S.C.1.%d.1.1.0", seq+1))
		nak(t, ticket, time.Second)
	}
	time.Sleep(10 * time.Second)
	c.mu.Lock()
	defer c.mu.Unlock()
	timed := c.plainNaks
	c.plainNaks = 0
	return timed
}

func TestRelayTimesNothingThatItsClientMayHaveFetchedOnAnEarlierLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(otherClient)
		r := NewRelay(c, nil, time.Second, Settings{}, &Limits{Leases: []time.Duration{time.Minute}})
		require.Equal(t, 3, c.retry(t, r))
		c.id++
		assert.Zero(t, c.retry(t, r))
		time.Sleep(time.Minute)
		assert.Equal(t, 3, c.retry(t, r))
	})
}

func TestRelaySendsNoPlainNakOnceItsLinkHasBroken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &otherClient{fragile: true}
		r := NewRelay(c, nil, time.Second, Settings{}, &Limits{Leases: []time.Duration{time.Minute}})
		assert.Equal(t, 1, c.retry(t, r))
	})
}
