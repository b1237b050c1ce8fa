package conn

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func poolOf(t *testing.T, urls string, cfg Config) *pool {
	t.Helper()
	servers, err := parseURLs(urls)
	require.NoError(t, err)
	return newPool(servers, &cfg)
}

func hostsOf(p *pool) string {
	var hosts []string
	for _, s := range p.round() {
		hosts = append(hosts, s.host)
	}
	return strings.Join(hosts, " ")
}

func TestPoolOrder(t *testing.T) {
	t.Parallel()
	orders := map[string]bool{}
	for range 500 {
		orders[hostsOf(poolOf(t, "a,b,c", Config{}))] = true
	}
	assert.Len(t, orders, 6, "clients spread over the servers")

	p := poolOf(t, "a,b,c", Config{KeepOrder: true})
	round := p.round()
	p.connected(round[0], false)
	assert.Equal(t, "b c a", hostsOf(p), "the server in use is the last to be tried again")
	assert.Equal(t, "a", round[0].host, "a round under way does not change")
}

func TestPoolDropsAServerAfterFailuresInARow(t *testing.T) {
	t.Parallel()
	p := poolOf(t, "a,b", Config{KeepOrder: true, MaxReconnects: 2})
	a := p.round()[0]
	p.failed(a)
	p.connected(a, false)
	p.failed(a)
	assert.Equal(t, "b a", hostsOf(p))
	p.failed(a)
	assert.Equal(t, "b", hostsOf(p))

	forever := poolOf(t, "a", Config{})
	for range 1000 {
		forever.failed(forever.round()[0])
	}
	assert.Equal(t, "a", hostsOf(forever))
}

func TestPoolNeverGoesBackToPlainText(t *testing.T) {
	t.Parallel()
	assert.True(t, poolOf(t, "a", Config{RequireTLS: true}).useTLS(false))

	mixed := poolOf(t, "a,tls://u:secret@b,tls://token@[::1]", Config{KeepOrder: true})
	assert.Equal(t, []string{"tls://a:4222", "tls://b:4222", "tls://[::1]:4222"}, mixed.urls())
	assert.Equal(t, Login{User: "u", Password: "secret"}, mixed.firstLogin)

	p := poolOf(t, "a", Config{})
	assert.False(t, p.useTLS(false))
	assert.True(t, p.useTLS(true))
	p.connected(p.round()[0], true)
	p.connected(p.round()[0], false)
	assert.True(t, p.useTLS(false))
}

func TestPoolNoticesARepeatedRefusal(t *testing.T) {
	t.Parallel()
	denied := fmt.Errorf("handshake: %w", &ServerError{Text: "Authorization Violation", kind: ErrAuthorization})
	expired := &ServerError{Text: "User Authentication Expired", kind: ErrAuthExpired}
	other := &ServerError{Text: "Stale Connection"}
	p := poolOf(t, "a,b", Config{KeepOrder: true})
	a, b := p.round()[0], p.round()[1]

	for i, err := range []error{io.EOF, io.EOF, other, other, expired, denied} {
		assert.False(t, p.refusedAgain(a, err), "error %d", i)
	}
	assert.False(t, p.refusedAgain(b, denied))
	assert.True(t, p.refusedAgain(a, denied))
	p.connected(b, false)
	for _, err := range []error{denied, io.EOF, denied} {
		assert.False(t, p.refusedAgain(a, err))
	}
}

func TestPoolFollowsWhatIsAdvertised(t *testing.T) {
	t.Parallel()
	p := poolOf(t, "a,given", Config{KeepOrder: true})
	a := p.round()[0]
	p.connected(a, false)

	assert.True(t, p.discover(a, []string{"a:4222", "x:1", "x:1", "not valid", "y:0", "y:1"}))
	assert.Equal(t, "given x y a", hostsOf(p))
	assert.False(t, p.discover(a, nil))
	assert.Equal(t, "given x y a", hostsOf(p), "an INFO without a list says nothing")

	x := p.round()[1]
	p.connected(x, false)
	assert.False(t, p.discover(x, []string{"a:4222"}))
	assert.Equal(t, "given a x", hostsOf(p), "what the user gave and the server in use stay")

	for round := range 2 {
		flood := make([]string, 2*maxDiscovered)
		for i := range flood {
			flood[i] = fmt.Sprintf("h%d-%d:1", round, i)
		}
		p.discover(x, flood)
		assert.Len(t, p.round(), 3+maxDiscovered)
	}
}

func TestDiscoveredAddressIsVerifiedByTheNameThatWasGiven(t *testing.T) {
	t.Parallel()
	tlsNames := func(p *pool) map[string]string {
		names := map[string]string{}
		for _, s := range p.round() {
			names[s.host] = s.tlsName
		}
		return names
	}
	p := poolOf(t, "tls://nats.example", Config{KeepOrder: true})
	p.discover(p.round()[0], []string{"10.0.0.1:1"})
	p.discover(p.round()[0], []string{"10.0.0.2:1", "other.example:1"})
	assert.Equal(t, map[string]string{"nats.example": "", "other.example": "", "10.0.0.1": "nats.example", "10.0.0.2": "nats.example"}, tlsNames(p))

	p = poolOf(t, "tls://10.0.0.1", Config{})
	p.discover(p.round()[0], []string{"10.0.0.2:1"})
	assert.Equal(t, map[string]string{"10.0.0.1": "", "10.0.0.2": ""}, tlsNames(p))
}

func TestDiscoveredServersAreOfThePoolsKind(t *testing.T) {
	t.Parallel()
	p := poolOf(t, "wss://a/nats?token=secret", Config{KeepOrder: true})
	seed := p.round()[0]
	p.discover(seed, []string{"b:1"})
	assert.Equal(t, []string{"wss://b:1/nats", "wss://a:443/nats"}, p.urls())

	p.replace(poolOf(t, "c", Config{}).round())
	assert.False(t, p.discover(seed, []string{"b:1"}))
	assert.Equal(t, "c", hostsOf(p))
}
