package cli_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
)

// findings returns the kinds of each consumer's problems, with a "!" for an unsafe one.
func (s *shop) findings(code int) map[string]string {
	s.t.Helper()
	type problem struct {
		Kind, Detail, Cure string
		Unsafe             bool
	}
	type diagnosis struct {
		Consumer string
		Problems []problem
	}
	found := make(map[string]string)
	out := s.exits(code, "doctor", "ORDERS", "--json").out
	for _, d := range decode[struct{ Consumers []diagnosis }](s.t, out).Consumers {
		found[d.Consumer] = ""
		for _, p := range d.Problems {
			assert.NotEmpty(s.t, p.Detail)
			assert.NotEmpty(s.t, p.Cure)
			if found[d.Consumer] += p.Kind; p.Unsafe {
				found[d.Consumer] += "!"
			}
		}
	}
	return found
}

func TestDoctorNamesEachProblemAndItsCure(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	s := newShop(t, jetstream.StreamConfig{})
	s.publish("orders.new", "a", "b", "c")
	s.consumer(jetstream.ConsumerConfig{Durable: "sound"})
	s.consumer(jetstream.ConsumerConfig{Durable: "backoff", BackOff: []time.Duration{time.Second}})
	s.consumer(jetstream.ConsumerConfig{Durable: "all", AckPolicy: jetstream.AckAll})
	s.consumer(jetstream.ConsumerConfig{Durable: "limited", MaxDeliver: 5})
	s.consumer(jetstream.ConsumerConfig{Durable: "paused", PauseUntil: time.Now().Add(time.Hour)})
	s.consumer(jetstream.ConsumerConfig{Name: "watcher", AckPolicy: jetstream.AckNone, InactiveThreshold: time.Hour})
	s.take(s.consumer(jetstream.ConsumerConfig{Durable: "ordered", MaxAckPending: 1}))
	full := s.consumer(jetstream.ConsumerConfig{Durable: "full", MaxAckPending: 2})
	s.take(full)
	s.take(full)
	s.work(s.consumer(jetstream.ConsumerConfig{Durable: "lettered", MaxDeliver: 5}), worker.Config{MaxAttempts: 3}, 3, nil)

	assert.Equal(t, map[string]string{
		"sound": "", "backoff": "backoff", "all": "ack-policy!", "limited": "max-deliver!", "lettered": "max-deliver",
		"full": "max-ack-pending", "ordered": "", "paused": "paused",
	}, s.findings(3))
	assert.Equal(t, "ORDERS > sound: ok\n\n0 problems in 1 consumer.\n", s.ok("doctor", "ORDERS", "sound"))
	r := s.exits(3, "doctor", "ORDERS", "all")
	assert.Regexp(t, `(?s)ORDERS > all: 1 problem\n  UNSAFE ack-policy\n.*AckAll.*Cure: .*AckExplicit`, r.out)
	assert.Empty(t, r.err)
	s.ok("doctor", "ORDERS", "backoff", "--ignore", "drift,backoff")
}

func TestDoctorKnowsThatParkingCuresMaxAge(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	s := newShop(t, jetstream.StreamConfig{MaxAge: time.Hour})
	billing := s.consumer(jetstream.ConsumerConfig{Durable: "billing"})
	assert.Equal(t, map[string]string{"billing": "max-age"}, s.findings(3))
	s.publish("orders.new", "a")
	s.work(billing, worker.Config{ParkAfter: time.Minute}, 1, nil)
	assert.Equal(t, map[string]string{"billing": ""}, s.findings(0))
}

func TestADriftedCountIsFoundAndCorrected(t *testing.T) {
	t.Parallel()
	s := newShop(t, jetstream.StreamConfig{})
	s.publish("orders.first", "a")
	latest := s.consumer(jetstream.ConsumerConfig{Durable: "latest", DeliverPolicy: jetstream.DeliverLastPerSubject, FilterSubject: "orders.>"})
	require.NoError(t, s.take(latest).AckConfirmed(t.Context()))
	s.publish("orders.new", "b", "c", "d")
	// After a restart the server counts only the last message of each subject.
	require.NoError(t, s.server.Restart(t.Context()))
	if words(s.ok("backlog", "ORDERS"))[1] == "latest 3 0 0 3 0" {
		t.Skip("this server's count does not drift")
	}
	assert.Equal(t, "latest 3 0 0 3 0", words(s.ok("backlog", "ORDERS", "--exact"))[1])
	assert.Equal(t, map[string]string{"latest": "drift"}, s.findings(3))
	assert.Contains(t, s.exits(3, "doctor", "ORDERS", "--json").out, "it says 1, and the stream holds 3")
}

func TestDoctorSaysWhatAReaderMayNotCheck(t *testing.T) {
	t.Parallel()
	o := newOperator(t, `no_auth_user: app
		authorization { users: [{user: app, password: a}, {user: reader, password: r, permissions: {publish: {deny: "$JS.API.CONSUMER.CREATE.>"}}}] }`)
	s := &shop{o, o.client()}
	must(s.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ORDERS"}))
	s.consumer(jetstream.ConsumerConfig{Durable: "billing"})
	assert.Contains(t, s.ok("doctor", "ORDERS", "--server", fmt.Sprint("reader:r@", s.server.Addr())), "not checked for drift")
}

func TestDoctorFindsAnUnpacedClientIfItMayListen(t *testing.T) {
	o := newOperator(t, `no_auth_user: app
		authorization { users: [{user: app, password: a}, {user: reader, password: r, permissions: {subscribe: "_INBOX.>"}}] }`)
	s := &shop{o, o.client()}
	must(s.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}}))
	billing := s.consumer(jetstream.ConsumerConfig{Durable: "billing", AckWait: time.Hour})
	var ackSubject string
	for range 20 {
		s.publish("orders.new", "a")
		ackSubject = s.take(billing).Clone().Reply
	}
	assert.Equal(t, map[string]string{"billing": ""}, s.findings(0))

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		for s.js.Conn().Publish(ctx, ackSubject, []byte(`-NAK {"delay": 3600000000000}`)) == nil {
			time.Sleep(time.Millisecond)
		}
	}()
	// On a busy machine the flow has gaps.
	require.Eventually(t, func() bool { return strings.Contains(s.run("doctor", "ORDERS").out, "warning unpaced") }, time.Minute, time.Millisecond)
	assert.Contains(t, s.ok("doctor", "ORDERS", "--server", fmt.Sprint("reader:r@", s.server.Addr())), "not checked for unpaced")
}
