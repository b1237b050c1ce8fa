package core_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestRequestsWorkAgainOnceThereIsRoomForTheirInbox(t *testing.T) {
	t.Parallel()
	s := serve(t, "max_subscriptions: 2")
	other, c := connect(t, s.URL()), connect(t, s.URL())
	other.echo("echo")
	sent := other.subscribe("echo", nil)
	a, b := c.subscribe("a", nil), c.subscribe("b", nil)

	for range 5 {
		assert.ErrorIs(t, testkit.Receive(t, c.ask("echo")), reprise.ErrMaxSubscriptions)
	}
	c.flush()
	other.flush()
	assert.Len(t, waiting(sent), 1, "once the refusal is known, a request that can get no reply is not sent")
	_, err := gather(c.RequestMany(patient(t), &msg.Msg{Subject: "echo"}, nil))
	assert.ErrorIs(t, err, reprise.ErrMaxSubscriptions)

	a.Unsubscribe()
	b.Unsubscribe()
	assert.NoError(t, testkit.Receive(t, c.ask("echo")))
}

// subscribeAll does not wait for the server between subscriptions.
func subscribeAll(t *testing.T, c *client, subjects ...string) []*reprise.Subscription {
	t.Helper()
	subs := make([]*reprise.Subscription, len(subjects))
	for i, subject := range subjects {
		var err error
		subs[i], err = c.Subscribe(subject, nil)
		require.NoError(t, err)
	}
	return subs
}

// fates sends each subscription a message, and says which got it and which the server has refused.
func fates(t *testing.T, c *client, subs []*reprise.Subscription) string {
	t.Helper()
	var words []string
	for _, sub := range subs {
		c.publish(sub.Subject(), "x")
		m, err := sub.TryNext()
		if m != nil {
			words = append(words, "works")
		} else if assert.ErrorIs(t, err, reprise.ErrMaxSubscriptions, sub.Subject()) {
			words = append(words, "refused")
		}
	}
	return strings.Join(words, " ")
}

func TestExactlyTheRefusedSubscriptionsEnd(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "max_subscriptions: 2").URL())
	first := subscribeAll(t, c, "a", "b", "c", "d")
	first[0].Unsubscribe()
	first[3].Unsubscribe()
	later := subscribeAll(t, c, "e", "f")

	assert.Equal(t, "works refused works refused", fates(t, c, append(first[1:3:3], later...)))
	c.event(reprise.EventError, 3)
	var subjects []string
	for _, e := range c.seen(reprise.EventError) {
		subjects = append(subjects, e.Subject)
	}
	assert.Equal(t, []string{"c", "d", "f"}, subjects)
}

func TestSubscriptionsThatTheNextServerRefusesEnd(t *testing.T) {
	t.Parallel()
	c := connectWith(t, serve(t, "").URL()+","+serve(t, "max_subscriptions: 2").URL(), reprise.Config{KeepOrder: true})
	subs := subscribeAll(t, c, "a", "b", "c", "d")
	require.NoError(t, c.Reconnect(patient(t)))
	assert.Equal(t, "works works refused refused", fates(t, c, subs))
}

// On a reload, the server says that the limit is exceeded to a client that has just reached it, and hangs up.
func TestAnAcceptedSubscriptionOutlastsAReloadAtTheLimit(t *testing.T) {
	t.Parallel()
	const config = `accounts { A { users: [{user: a, password: p}], limits: {max_subscriptions: 2} } }`
	s := serve(t, config)
	c := connect(t, s.urlAs("a:p"))
	subs := []*reprise.Subscription{c.subscribe("a", nil), subscribeAll(t, c, "b")[0]}
	// Nothing but the subscription itself may cause a PING. By the second echo, the answer to one has come.
	for range 2 {
		c.queue("a", "echo")
		next(t, subs[0])
	}
	require.NoError(t, s.Reload(t.Context(), config))
	c.event(reprise.EventReconnected, 1)
	assert.Equal(t, "works works", fates(t, c, subs))
}

// The server hangs up on such a subscription, and would do so again on every later link.
func TestASubscriptionAboveTheServersControlLineEnds(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "max_control_line: 512").URL())
	long := strings.Repeat("x", 600)
	subs := subscribeAll(t, c, "before", long, "after")
	_, err := subs[1].Next(patient(t))
	assert.ErrorContains(t, err, "maximum control line")

	// A publish that is too long ends no subscription.
	subs = append(subs, subscribeAll(t, c, "last")...)
	c.publish(long, "")
	assert.Equal(t, "works works works", fates(t, c, slices.Delete(subs, 1, 2)))
}

func TestAQueuedMessageThatTheServerWouldRefuseHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	const account = `no_auth_user: a, accounts { A { users: [{user: a, password: p}], limits: {max_payload: 4096} } }`
	large := &msg.Msg{Subject: "refused", Data: make([]byte, 5000)}
	for name, row := range map[string]struct {
		config  string
		refused *msg.Msg
		want    error
	}{
		"the server's limit":  {"max_payload: 4096", large, reprise.ErrMaxPayload},
		"the account's limit": {account, large, reprise.ErrMaxPayload},
		"with its header":     {"max_payload: 4096", &msg.Msg{Subject: "refused", Header: header("K", strings.Repeat("v", 4096))}, reprise.ErrMaxPayload},
		"no headers":          {"no_header_support: true", &msg.Msg{Subject: "refused", Header: header("K", "v")}, reprise.ErrHeadersUnsupported},
	} {
		t.Run(name, func(t *testing.T) {
			proxy := refusing(t, serve(t, row.config))
			c := connectWith(t, proxy.URL(), reprise.Config{RetryFirstConnect: true})
			sub := subscribeAll(t, c, "a")[0]
			require.NoError(t, c.PublishMsg(t.Context(), row.refused))
			asked := start(func() error { _, err := c.RequestMsg(t.Context(), row.refused); return err })
			askedMany := start(func() error { _, err := gather(c.RequestMany(t.Context(), row.refused, nil)); return err })
			testkit.Await(t, "the requests to be sent", func() bool { return c.Stats().OutMsgs == 3 })
			small := strings.Fields("0 1 2 3 4 5 6 7 8 9")
			c.queue("a", small...)

			proxy.Resume()
			c.flush()
			assert.Equal(t, small, waiting(sub))
			assert.ErrorIs(t, testkit.Receive(t, asked), row.want)
			assert.ErrorIs(t, testkit.Receive(t, askedMany), row.want)
			reported := c.event(reprise.EventError, 2) // The first is the failed connect.
			assert.ErrorIs(t, reported.Err, row.want)
			assert.Equal(t, reprise.Event{Kind: reprise.EventError, Server: proxy.URL(), Subject: "refused", Dropped: 3, Err: reported.Err}, reported)
			assert.Equal(t, reprise.Stats{InMsgs: 10, InBytes: 10, OutMsgs: 10, OutBytes: 10}, c.Stats())
		})
	}
}

func TestAMessageQueuedForALargerServerIsReported(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	c := connect(t, s.URL())
	sub := c.subscribe("a", nil)
	s.Stop()
	c.event(reprise.EventDisconnected, 1)
	// The reply subject is that of a subscription of the user's, which must go on.
	require.NoError(t, c.PublishMsg(t.Context(), &msg.Msg{Subject: "large", Reply: "a", Data: make([]byte, 5000)}))
	c.queue("a", "small")

	require.NoError(t, s.Reload(t.Context(), "max_payload: 4096"))
	require.NoError(t, s.Restart(t.Context()))
	c.flush()
	assert.Equal(t, []string{"small"}, waiting(sub))
	require.NoError(t, c.Close())
	assert.Contains(t, fmt.Sprint(c.seen(reprise.EventError)), "5000 bytes with its header, and the server takes 4096")
}

func TestAServerWithoutHeaders(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "no_header_support: true").URL())
	c.echo("echo")
	require.NoError(t, testkit.Receive(t, c.ask("echo")))

	withHeader := &msg.Msg{Subject: "echo", Header: header("K", "v")}
	assert.ErrorIs(t, c.PublishMsg(t.Context(), withHeader), reprise.ErrHeadersUnsupported)
	_, err := c.RequestMsg(patient(t), withHeader)
	assert.ErrorIs(t, err, reprise.ErrHeadersUnsupported)
	c.requireAlive()
	assert.Zero(t, c.Stats().Reconnects)
}

func TestHeadersCountTowardThePendingLimit(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	m := &msg.Msg{Subject: "a", Header: header("K", strings.Repeat("v", 1000))}
	size := len(m.Header.String())
	sub := c.subscribe("a", &reprise.SubscribeOptions{PendingBytes: 3 * size})
	sendFive := func() {
		for range 5 {
			require.NoError(t, c.PublishMsg(t.Context(), m))
		}
		c.flush()
	}
	sendFive()
	assert.Equal(t, reprise.SubscriptionStats{PendingMessages: 3, Arrived: 5, Dropped: 2}, sub.Stats())

	for m, err := range sub.Messages(patient(t)) {
		if err == nil {
			m.Header.Del("K") // What the body does to a message must not change the count.
			break
		}
	}
	next(t, sub)
	sendFive()
	assert.Equal(t, reprise.SubscriptionStats{PendingMessages: 3, Arrived: 10, Dropped: 5}, sub.Stats())
}
