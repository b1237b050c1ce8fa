package cli_test

import (
	"errors"
	"fmt"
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

// shopOn creates ORDERS for an operator whose server is not the usual one.
func shopOn(o *operator, replicas int) *shop {
	o.t.Helper()
	s := &shop{o, o.client()}
	must(s.js.CreateStream(o.t.Context(), jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}, Replicas: replicas}))
	return s
}

// park has a worker park the next n messages of a consumer, and stop.
func (s *shop) park(c *jetstream.Consumer, n int, delay time.Duration) {
	s.t.Helper()
	s.work(c, worker.Config{ParkAfter: time.Millisecond}, n, ack.RetryAfter(delay, errors.New("down")))
}

func (s *shop) info(stream string) *jetstream.StreamInfo {
	return must(s.js.Stream(s.t.Context(), stream)).CachedInfo()
}

func (s *shop) update(stream string, change func(*jetstream.StreamConfig)) {
	cfg := s.info(stream).Config
	change(&cfg)
	must(s.js.UpdateStream(s.t.Context(), cfg))
}

// prose returns a command's output as one line, however it was wrapped.
func prose(r result) string { return strings.Join(strings.Fields(r.out), " ") }

var billingRetries = worker.RetryStreamName("ORDERS", "billing")

func TestDoctorFindsRetriesThatAFullAccountHasStranded(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	s := shopOn(newOperator(t, `no_auth_user: app
		accounts { A { users: [{user: app, password: a}], jetstream { max_file: 256KB, max_mem: 1MB } } }`), 1)
	billing := s.consumer(jetstream.ConsumerConfig{Durable: "billing"})
	must(s.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "FILL", Subjects: []string{"fill"}}))
	s.publish("orders.new", "a", "b", "c")
	const delay = 3 * time.Second
	earliest := time.Now().Add(delay)
	s.park(billing, 3, delay)
	parked := s.info(billingRetries).State.LastSeq
	for size := 32 << 10; size > 0; {
		if _, err := s.js.Publish(t.Context(), "fill", make([]byte, size), nil); err != nil {
			size /= 2
		}
	}
	if s.info(billingRetries).State.LastSeq != parked {
		t.Skip("the machine is so busy that the retries fell due before the account was full")
	}

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Contains(t, s.run("doctor", "ORDERS", "--ignore", "drift").out, "warning overdue")
	}, patience, 100*time.Millisecond)
	assert.False(t, time.Now().Before(earliest), "a retry is not overdue before its time")
	require.NoError(t, s.js.DeleteStream(t.Context(), "FILL"))
	s.work(billing, worker.Config{ParkAfter: time.Millisecond}, 3, nil)
	assert.Equal(t, map[string]string{"billing": ""}, s.findings(0))
}

func TestDoctorFindsARetryStreamThatIsNearlyFull(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	s := newShop(t, jetstream.StreamConfig{})
	s.publish("orders.new", strings.Repeat("a", 100<<10), strings.Repeat("b", 100<<10))
	s.park(s.consumer(jetstream.ConsumerConfig{Durable: "billing"}), 2, time.Hour)
	assert.Equal(t, map[string]string{"billing": ""}, s.findings(0))

	used := int64(s.info(billingRetries).State.Bytes)
	s.update(billingRetries, func(cfg *jetstream.StreamConfig) { cfg.MaxBytes = 100 * used })
	assert.Equal(t, map[string]string{"billing": ""}, s.findings(0))
	s.update(billingRetries, func(cfg *jetstream.StreamConfig) { cfg.MaxBytes = used + used/4 })
	assert.Equal(t, map[string]string{"billing": "retry-limits"}, s.findings(3))
}

func TestDoctorFindsFewerReplicasThanTheSourceHas(t *testing.T) {
	t.Parallel()
	cluster := natstest.StartCluster(t, nil)
	s := shopOn(operatorOf(t, cluster), 1)
	s.publish("orders.new", "a")
	s.work(s.consumer(jetstream.ConsumerConfig{Durable: "billing", Replicas: 1}), worker.Config{}, 1, nil)
	check := []string{"doctor", "ORDERS", "--ignore", "drift"}
	s.ok(check...)

	grow := func(stream string) {
		s.update(stream, func(cfg *jetstream.StreamConfig) { cfg.Replicas = 3 })
		must(cluster.StreamLeader(t.Context(), stream))
	}
	grow("ORDERS")
	for _, behind := range []string{billingRetries, s.queue().Name()} {
		out := s.exits(3, check...).out
		assert.Contains(t, out, "warning replicas")
		assert.Contains(t, out, behind)
		grow(behind)
	}
	s.ok(check...)
}

func TestDoctorFindsThatParkingBreaksAStrictOrder(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	s := newShop(t, jetstream.StreamConfig{})
	s.publish("orders.new", "a")
	s.work(s.consumer(jetstream.ConsumerConfig{Durable: "waits", MaxAckPending: 1}), worker.Config{}, 1, nil)
	s.park(s.consumer(jetstream.ConsumerConfig{Durable: "parks", MaxAckPending: 1}), 1, time.Hour)
	assert.Equal(t, map[string]string{"waits": "", "parks": "order"}, s.findings(3))
}

func TestDoctorFindsARetryStreamWhoseConsumerIsGone(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	s := newShop(t, jetstream.StreamConfig{})
	s.publish("orders.new", "a", "b")
	long := strings.Repeat("a_", 60) // The retry stream's name has only a part of it.
	for _, name := range []string{"billing", "audit", long} {
		s.park(s.consumer(jetstream.ConsumerConfig{Durable: name}), 2, time.Hour)
	}
	must(s.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "LOOKALIKE", Subjects: []string{"$REPRISE.RETRY.ORDERS.other.>"}}))
	require.NoError(t, s.js.DeleteConsumer(t.Context(), "ORDERS", "billing"))
	require.NoError(t, s.js.DeleteConsumer(t.Context(), "ORDERS", long))
	before := inventory(t, s.js)

	assert.Equal(t, map[string]string{"audit": "", "billing": "orphan", long: "orphan"}, s.findings(3))
	assert.Equal(t, "ORDERS > billing: 1 problem warning orphan "+
		"Found: the consumer is gone, and no worker reads its retry stream "+billingRetries+", which holds 2 messages. "+
		"Cure: create the consumer again and run a worker, or delete the retry stream with 'nats stream rm'. "+
		"1 problem in 1 consumer.", prose(s.exits(3, "doctor", "ORDERS", "billing")))
	s.ok("doctor", "ORDERS", "audit")
	s.ok("doctor", "ORDERS", "--ignore", "orphan")
	assert.Contains(t, s.fails(1, "doctor", "ORDERS", "other"), "consumer not found")
	assert.Equal(t, before, inventory(t, s.js))

	s.consumer(jetstream.ConsumerConfig{Durable: "billing"})
	require.NoError(t, s.js.DeleteStream(t.Context(), worker.RetryStreamName("ORDERS", long)))
	assert.Equal(t, map[string]string{"audit": "", "billing": ""}, s.findings(0))
}

func TestDoctorFindsTheRetryStreamsOfAStreamThatIsGone(t *testing.T) {
	t.Parallel()
	s := newShop(t, jetstream.StreamConfig{})
	s.publish("orders.new", "a")
	s.work(s.consumer(jetstream.ConsumerConfig{Durable: "billing"}), worker.Config{}, 1, nil)
	// First with the dead-letter queue, which outlives its source, and then without.
	for _, stream := range []string{"ORDERS", s.queue().Name()} {
		require.NoError(t, s.js.DeleteStream(t.Context(), stream))
		assert.Equal(t, map[string]string{"billing": "orphan"}, s.findings(3))
		assert.Contains(t, prose(s.exits(3, "doctor", "ORDERS", "billing")), "holds 0 messages. Cure: create the stream and the consumer again")
		assert.Contains(t, s.fails(1, "doctor", "ORDERS", "audit"), "stream not found")
	}
	assert.Contains(t, s.fails(1, "doctor", "ORDER"), "stream not found")
}

func TestDoctorShowsTheNameOfAnOrphanAsText(t *testing.T) {
	t.Parallel()
	s := newShop(t, jetstream.StreamConfig{})
	const name = "bill\u202eing"
	must(s.js.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: worker.RetryStreamName("ORDERS", name), Subjects: []string{"$REPRISE.RETRY.ORDERS." + name + ".>"},
	}))
	out := s.exits(3, "doctor", "ORDERS").out
	assert.Contains(t, out, `ORDERS > bill\u202eing: 1 problem`)
	assert.NotContains(t, out, "\u202e")
}

func TestDoctorAnswersAUserWhoMayOnlyReadInfo(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	allowed := fmt.Sprintf(`"$JS.API.STREAM.INFO.ORDERS", "$JS.API.STREAM.INFO.REPRISE_DEAD_ORDERS", "$JS.API.STREAM.INFO.%s",
		"$JS.API.CONSUMER.NAMES.ORDERS", "$JS.API.CONSUMER.INFO.ORDERS.billing"`, billingRetries)
	s := shopOn(newOperator(t, fmt.Sprintf(`no_auth_user: app
		authorization { users: [{user: app, password: a},
			{user: reader, password: r, permissions: {publish: [%s]}},
			{user: lister, password: r, permissions: {publish: [%[1]s, "$JS.API.STREAM.NAMES"]}}] }`, allowed)), 1)
	s.publish("orders.new", "a")
	s.park(s.consumer(jetstream.ConsumerConfig{Durable: "billing"}), 1, time.Hour)
	s.park(s.consumer(jetstream.ConsumerConfig{Durable: "audit"}), 1, time.Hour)
	require.NoError(t, s.js.DeleteConsumer(t.Context(), "ORDERS", "audit"))

	for user, refused := range map[string]string{
		"reader": "list the names of streams", "lister": "read the info of the stream " + worker.RetryStreamName("ORDERS", "audit"),
	} {
		check := []string{"doctor", "ORDERS", "--server", user + ":r@" + s.server.Addr()}
		out := s.ok(check...)
		assert.Contains(t, out, "ORDERS > billing: ok\n  not checked for overdue: ")
		assert.Contains(t, out, "\nORDERS: not checked for orphan: it needs the permission to "+refused+"\n")
		unchecked := decode[struct{ Unchecked []struct{ Kind string } }](t, s.ok(append(check, "--json")...)).Unchecked
		assert.Equal(t, []struct{ Kind string }{{"orphan"}}, unchecked)
		assert.NotContains(t, s.ok(append(check, "--ignore", "drift,overdue,orphan")...), "not checked")
	}
}

func TestDoctorCountsDeadLetters(t *testing.T) {
	t.Parallel()
	s := newShop(t, jetstream.StreamConfig{})
	s.queue()
	consumers := make(map[string]*jetstream.Consumer)
	for _, name := range []string{"audit", "billing", "former"} {
		consumers[name] = s.consumer(jetstream.ConsumerConfig{Durable: name, FilterSubject: "orders." + name})
	}
	assert.Equal(t, "ORDERS > billing: ok\n\n0 problems in 1 consumer.\n", s.ok("doctor", "ORDERS", "billing"))

	s.bury(consumers["billing"], msg.Msg{Subject: "orders.billing"}, "timeout")
	s.bury(consumers["billing"], msg.Msg{Subject: "orders.billing", Data: make([]byte, 900<<10)}, "in parts")
	s.bury(consumers["former"], msg.Msg{Subject: "orders.former"}, "timeout")
	require.NoError(t, s.js.DeleteConsumer(t.Context(), "ORDERS", "former"))
	assert.Equal(t, "ORDERS > audit: ok\n\nORDERS > billing: ok\n  2 dead letters\n\n"+
		"ORDERS has 3 dead letters. For the causes, run: reprise dlq summary ORDERS\n0 problems in 2 consumers.\n",
		s.ok("doctor", "ORDERS"))
	assert.JSONEq(t, `{"stream": "ORDERS", "dead": 3, "unchecked": [], "consumers": [
		{"consumer": "audit", "problems": [], "unchecked": [], "dead": 0},
		{"consumer": "billing", "problems": [], "unchecked": [], "dead": 2}]}`, s.ok("doctor", "ORDERS", "--json"))
}
