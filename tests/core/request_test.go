package core_test

import (
	"context"
	"errors"
	"iter"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// gather runs a loop to its end, and returns its payloads and its errors.
func gather(loop iter.Seq2[*msg.Msg, error]) (payloads []string, errs error) {
	for m, err := range loop {
		if errs = errors.Join(errs, err); err == nil {
			payloads = append(payloads, string(m.Data))
		}
	}
	return payloads, errs
}

// ask starts a request whose error is all that matters.
func (c *client) ask(subject string) <-chan error {
	return start(func() error {
		_, err := c.Request(c.t.Context(), subject, nil)
		return err
	})
}

// answerWith answers the next request on subject with several replies. The channel
// tells when the connection's own RequestMany has them all.
func (c *client) answerWith(subject string, replies ...string) <-chan error {
	sub := c.subscribe(subject, &reprise.SubscribeOptions{UnsubscribeAfter: 1})
	ctx := patient(c.t)
	return start(func() error {
		request, err := sub.Next(ctx)
		for _, reply := range replies {
			err = errors.Join(err, c.Respond(ctx, request, []byte(reply)))
		}
		return errors.Join(err, c.Flush(ctx))
	})
}

func TestConcurrentRequestsShareOneInbox(t *testing.T) {
	t.Parallel()
	c, proxy, s := proxied(t, reprise.Config{InboxPrefix: "_MINE.app"})
	connect(t, s.URL()).echo("echo")

	var wg sync.WaitGroup
	for _, n := range numbers(200) {
		wg.Go(func() {
			if reply, err := c.Request(patient(t), "echo", []byte(n)); assert.NoError(t, err) {
				assert.Equal(t, n, string(reply.Data))
			}
		})
	}
	wg.Wait()
	subs := frames(proxy, 1, "SUB")
	require.Len(t, subs, 1)
	assert.Regexp(t, `^SUB _MINE\.app\.[0-9A-Za-z]{22}\.\* 1\r\n$`, subs[0])
}

func TestInboxesAndIDsAreUnique(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	assert.Regexp(t, `^_INBOX\.[0-9A-Za-z]{22}$`, c.NewInbox())
	ids := map[string]bool{}
	for range 1000 {
		ids[reprise.NewID()], ids[c.NewInbox()] = true, true
	}
	assert.Len(t, ids, 2000)
}

func TestNoResponders(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	err := testkit.Receive(t, c.ask("nobody"))
	assert.ErrorIs(t, err, reprise.ErrNoResponders)
	assert.ErrorContains(t, err, `"nobody"`)
	_, err = gather(c.RequestMany(patient(t), &msg.Msg{Subject: "nobody"}, nil))
	assert.ErrorIs(t, err, reprise.ErrNoResponders)

	own := c.subscribe(c.NewInbox(), nil)
	require.NoError(t, c.PublishMsg(t.Context(), &msg.Msg{Subject: "nobody", Reply: own.Subject()}))
	code, _ := next(t, own).Header.Status()
	assert.Equal(t, 503, code)
}

func TestALateReplyReachesNoOtherRequest(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	slow := c.subscribe("slow", nil)
	ctx, cancel := context.WithCancel(t.Context())
	abandoned := start(func() error {
		_, err := c.Request(ctx, "slow", nil)
		return err
	})
	first := next(t, slow)
	cancel()
	assert.ErrorIs(t, testkit.Receive(t, abandoned), context.Canceled)

	second := c.ask("slow")
	request := next(t, slow)
	c.publish(first.Reply, "late")
	requireSilent(t, second)
	c.publish(request.Reply, "in time", "a second reply")
	assert.NoError(t, testkit.Receive(t, second))

	_, err := c.Request(within(t, moment), "slow", nil)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestRequestManyEnds(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	all := []string{"1", "2", "", "4"}
	for name, row := range map[string]struct {
		options reprise.RequestManyOptions
		stop    func(m *msg.Msg, cancel func()) bool
		want    []string
	}{
		"count":    {options: reprise.RequestManyOptions{MaxReplies: 2}, want: all[:2]},
		"stall":    {options: reprise.RequestManyOptions{Stall: time.Nanosecond}, want: all},
		"sentinel": {stop: func(m *msg.Msg, _ func()) bool { return len(m.Data) == 0 }, want: all[:3]},
		"cancel":   {stop: func(_ *msg.Msg, cancel func()) bool { cancel(); return false }, want: all[:1]},
	} {
		t.Run(name, func(t *testing.T) {
			c, before := connect(t, s.URL()), statsOf(t, s).Subscriptions
			answered := c.answerWith(name, all...)
			ctx, cancel := context.WithCancel(patient(t))
			defer cancel()
			var got []string
			for m, err := range c.RequestMany(ctx, &msg.Msg{Subject: name}, &row.options) {
				require.NoError(t, err)
				if got = append(got, string(m.Data)); len(got) == 1 {
					require.NoError(t, testkit.Receive(t, answered))
				}
				if row.stop != nil && row.stop(m, cancel) {
					break
				}
			}
			assert.Equal(t, row.want, got)
			c.flush()
			assert.Equal(t, before, statsOf(t, s).Subscriptions)
		})
	}
}

func TestRequestManyKeepsRepliesThatCameInTime(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	answered := c.answerWith("a", "1", "2", "3")
	ctx := within(t, 2*time.Second)
	var got []string
	for m, err := range c.RequestMany(ctx, &msg.Msg{Subject: "a"}, nil) {
		require.NoError(t, err)
		got = append(got, string(m.Data))
		<-ctx.Done()
	}
	require.NoError(t, testkit.Receive(t, answered))
	assert.Equal(t, []string{"1", "2", "3"}, got)
}

func TestRequestManyWithoutAReplyIsAnError(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	c.subscribe("silent", nil)
	ctx := within(t, moment)
	_, err := gather(c.RequestMany(ctx, &msg.Msg{Subject: "silent"}, &reprise.RequestManyOptions{Stall: time.Nanosecond}))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Error(t, ctx.Err(), "the stall does not bound the first reply")
}

func TestRequestManyTellsThatItWasCutShort(t *testing.T) {
	t.Parallel()
	for want, interrupt := range map[error]func(c *client) error{
		reprise.ErrDisconnected: func(c *client) error { return c.Reconnect(patient(t)) },
		reprise.ErrDraining:     func(c *client) error { return c.Drain(patient(t)) },
	} {
		c := connect(t, serve(t, "").URL())
		answered := c.answerWith("a", "1", "2")
		var items []error
		for _, err := range c.RequestMany(patient(t), &msg.Msg{Subject: "a"}, nil) {
			if items = append(items, err); len(items) == 1 {
				require.NoError(t, testkit.Receive(t, answered))
				require.NoError(t, interrupt(c))
			}
		}
		assert.Equal(t, []error{nil, nil, want}, items)
	}
}
