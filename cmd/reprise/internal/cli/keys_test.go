package cli_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
)

type heldKeys struct {
	Keys []struct {
		Key, Reason string
		Waiting     int
	}
	Unlisted int
}

// holds waits until billing holds up one key, for a reason and with so many messages.
func (s *shop) holds(reason string, waiting int) {
	s.t.Helper()
	until(s, func(h heldKeys) bool {
		return len(h.Keys) == 1 && h.Keys[0].Reason == reason && h.Keys[0].Waiting == waiting
	}, onBilling("keys list")...)
}

func TestAnOutageOfOneKeyIsHandledOnThreeReplicas(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	s := shopOn(operatorOf(t, natstest.StartCluster(t, nil)), 3)
	var mended atomic.Bool
	handled := make(chan string, 10)
	cfg := worker.Config{
		Key: tenant, Backoff: ack.Schedule{time.Hour}, ParkAfter: time.Minute,
		PerKey: worker.Limits{Concurrency: 1, Breaker: &worker.Breaker{Failures: 1, Cooldown: ack.Schedule{2 * time.Hour}}},
	}
	s.publish("orders.acme", "a", "b", "c", "d")
	s.serve(s.consumer(jetstream.ConsumerConfig{Durable: "billing"}), cfg, func(_ context.Context, m *jetstream.Msg) error {
		if tenant(m) == "acme" && !mended.Load() {
			handled <- "failed " + string(m.Data())
			return errors.New("down")
		}
		handled <- string(m.Data())
		return nil
	})
	next := func() string {
		select {
		case body := <-handled:
			return body
		case <-time.After(patience):
			return "nothing"
		}
	}

	require.Equal(t, "failed a", next())
	s.holds("breaker", 3)
	rows := words(s.ok(onBilling("keys list")...))
	assert.Equal(t, "KEY REASON WAITING OLDEST UNTIL ERROR", rows[0])
	assert.Regexp(t, `^acme breaker 3 \S+ in 1h5\dm down$`, rows[1])
	assert.Equal(t, []string{"acme", ":4"}, words(s.ok("__complete", "keys", "resume", "ORDERS", "billing", "")))
	assert.Equal(t, []string{"acme", ":4"}, words(s.ok("__complete", "retries", "list", "ORDERS", "billing", "--key", "")))

	mended.Store(true)
	assert.Equal(t, "Would pause the key acme of ORDERS > billing. Nothing was changed.\n", s.ok(onBilling("keys pause acme --dry-run")...))
	assert.Contains(t, s.ok(onBilling("keys resume acme --dry-run")...), "Would close the breaker of the key acme of ORDERS > billing, with 3 messages waiting.")
	assert.JSONEq(t, `{"stream": "ORDERS", "consumer": "billing", "action": "pause", "key": "acme",
		"was_paused": false, "reason": "breaker", "waiting": 3, "dry_run": false}`, s.ok(onBilling("keys pause acme --json")...))
	assert.Contains(t, s.ok(onBilling("keys resume acme --dry-run")...), "Would end the pause")
	s.holds("paused", 3)

	until(s, func(aside []listedRetry) bool { return len(aside) == 3 }, onBilling("retries list --state set-aside")...)
	assert.Equal(t, "Cancelled 1 retry of ORDERS > billing.\n", s.ok(onBilling("retries cancel --seq 3 --yes")...))
	s.publish("orders.globex", "other")
	require.Equal(t, "other", next(), "nothing of a paused key runs")

	assert.Contains(t, s.ok(onBilling("keys resume acme")...), "Ended the pause of the key acme of ORDERS > billing")
	assert.Equal(t, []string{"b", "d"}, []string{next(), next()}, "they run only if the breaker is closed too")
	assert.Contains(t, s.ok(onBilling("retries now --state parked")...), "Brought forward 1 retry")
	assert.Equal(t, "a", next())
	s.shows("billing 0 0 0 0 0", "backlog", "ORDERS")
	assert.Empty(t, handled)
	assert.Contains(t, s.ok(onBilling("keys resume acne")...), "was not paused, nor listed as held up")
}

func TestTheListOfKeysCountsThoseThatItLeavesOut(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const keys = 1010
	s := newShop(t, jetstream.StreamConfig{})
	billing := s.consumer(jetstream.ConsumerConfig{Durable: "billing"})
	assert.Equal(t, result{0, "", "No key of ORDERS > billing is held up.\n"}, s.run(onBilling("keys list")...))
	for i := range keys {
		s.publish(fmt.Sprint("orders.tenant", i), "a", "b")
	}
	s.serve(billing, worker.Config{
		Key: tenant, Backoff: ack.Schedule{time.Hour}, ParkAfter: time.Minute,
		PerKey: worker.Limits{Concurrency: 1, Breaker: &worker.Breaker{Failures: 1, Cooldown: ack.Schedule{time.Hour}}},
	}, func(context.Context, *jetstream.Msg) error { return errors.New("down") })

	held := until(s, func(h heldKeys) bool { return len(h.Keys)+h.Unlisted == keys }, onBilling("keys list")...)
	r := s.exits(0, onBilling("keys list")...)
	assert.Len(t, words(r.out), 1+len(held.Keys))
	assert.Contains(t, r.err, fmt.Sprintf("up to %d more keys", held.Unlisted))
}
