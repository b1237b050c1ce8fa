package cli_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
)

func TestBacklogCountsEachKind(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	s := newShop(t, jetstream.StreamConfig{})
	billing := s.consumer(jetstream.ConsumerConfig{Durable: "billing", AckWait: time.Hour})
	s.consumer(jetstream.ConsumerConfig{Durable: "audit"})
	s.bury(billing, msg.Msg{Subject: "orders.new"}, "declined")
	s.publish("orders.new", "a", "b")
	s.work(billing, worker.Config{ParkAfter: time.Minute, Backoff: ack.Schedule{time.Hour}}, 2, errors.New("busy"))
	s.publish("orders.new", "c", "d", "e", "f", "g", "h", "i")
	for range 3 {
		s.take(billing)
	}

	s.shows("billing 4 3 2 9 1", "backlog", "ORDERS")
	assert.Equal(t, []string{"CONSUMER UNDELIVERED UNACKED PARKED TOTAL DEAD", "audit 10 0 0 10 0"}, words(s.ok("backlog", "ORDERS", "audit")))
	report := decode[map[string]any](t, s.ok("backlog", "ORDERS", "billing", "--exact", "--json"))
	assert.NotZero(t, must(time.Parse(time.RFC3339, report["time"].(string))))
	delete(report, "time")
	assert.Equal(t, decode[map[string]any](t, `{"stream": "ORDERS", "exact": true, "dead": 1, "consumers": [
		{"consumer": "billing", "undelivered": 4, "unacked": 3, "parked": 2, "total": 9, "dead": 1}]}`), report)

	require.NoError(t, s.js.DeleteConsumer(t.Context(), "ORDERS", "billing"))
	assert.Contains(t, s.ok("backlog", "ORDERS"), "Consumers that are gone have left 1 dead letter.")
	assert.Contains(t, s.fails(1, "backlog", "ORDERS", "billing"), "consumer not found")
}

func TestReadingLeavesNothingOnTheServer(t *testing.T) {
	t.Parallel()
	s := newShop(t, jetstream.StreamConfig{})
	assert.Equal(t, "ORDERS has no consumers.\n", s.ok("backlog", "ORDERS"))
	s.consumer(jetstream.ConsumerConfig{Durable: "billing"})
	s.publish("orders.new", "a")
	for _, command := range []string{"backlog", "backlog --exact", "doctor", "dlq list", "dlq replay", "dlq purge --yes"} {
		s.ok(append(strings.Fields(command), "ORDERS")...)
		assert.Contains(t, s.fails(1, append(strings.Fields(command), "orders")...), "Names are case-sensitive", command)
	}
	assert.Contains(t, s.fails(1, "dlq", "show", "ORDERS", "1"), "has no dead-letter queue")
	assert.Equal(t, "[]\n", s.ok("dlq", "list", "ORDERS", "--json"))
	assert.Equal(t, []string{"ORDERS", ":4"}, words(s.ok("__complete", "doctor", "")))
	assert.Equal(t, []string{"billing", ":4"}, words(s.ok("__complete", "dlq", "list", "ORDERS", "--consumer", "")))
	for _, command := range []string{"retries list", "retries now", "retries cancel --yes", "keys list"} {
		s.ok(onBilling(command)...)
	}
	assert.Equal(t, "[]\n", s.ok("dlq", "summary", "ORDERS", "--json"))
	assert.Contains(t, s.fails(1, "retries", "list", "orders", "billing"), "Names are case-sensitive")
	assert.Contains(t, s.fails(1, "keys", "pause", "ORDERS", "billing", "acme"), "Config.Key")
	assert.Equal(t, []string{"ORDERS", "ORDERS/billing"}, inventory(t, s.js))
}

func TestAWatchFollowsChangesAndOutlastsTheServer(t *testing.T) {
	t.Parallel()
	s := newShop(t, jetstream.StreamConfig{})
	s.consumer(jetstream.ConsumerConfig{Durable: "billing"})
	step := 0
	s.onOutput = func(text string, interrupt func()) {
		switch {
		case step == 0:
			s.server.Stop()
		case step == 1 && strings.Contains(text, "trying again"):
			require.NoError(t, s.server.Restart(t.Context()))
			(&shop{s.operator, s.client()}).publish("orders.new", "a")
		case step == 2 && strings.Contains(text, "/s"):
			interrupt()
		default:
			return
		}
		step++
	}
	s.env.OutTerminal = true
	screens := strings.Split(s.ok("backlog", "ORDERS", "--watch", "--interval", "10ms"), "\x1b[H\x1b[J")
	assert.Equal(t, "billing 0 0 0 0 0 -", words(screens[1])[2])
	assert.Regexp(t, `^billing 1 0 0 1 0 \+[\d.]+/s$`, words(screens[len(screens)-1])[2])

	s.onOutput = func(text string, interrupt func()) {
		if strings.Count(text, "\n") == 3 {
			interrupt()
		}
	}
	lines := words(s.ok("backlog", "ORDERS", "--watch", "--interval", "10ms", "--json"))
	require.Len(t, lines, 3)
	for _, line := range lines {
		assert.Equal(t, "ORDERS", decode[struct{ Stream string }](t, line).Stream)
	}
}
