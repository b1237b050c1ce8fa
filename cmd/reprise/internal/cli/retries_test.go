package cli_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
)

type listedRetry struct {
	ID         uint64
	State, Key string
	Due        time.Time
	Data       string
}

// onBilling returns the arguments of a command of two words for the consumer billing.
func onBilling(command string, more ...string) []string {
	return slices.Insert(append(strings.Fields(command), more...), 2, "ORDERS", "billing")
}

// retries returns the bodies of the retries that match some flags, as one word.
func (s *shop) retries(flags ...string) (bodies string) {
	s.t.Helper()
	for _, r := range decode[[]listedRetry](s.t, s.ok(onBilling("retries list --json", flags...)...)) {
		bodies += r.Data
	}
	return bodies
}

// postpone publishes a message, and has a worker with keys store it as a retry.
func (s *shop) postpone(c *jetstream.Consumer, subject, body string, result error) {
	s.t.Helper()
	s.publish(subject, body)
	s.work(c, worker.Config{Key: tenant, ParkAfter: time.Minute}, 1, result)
}

// newWaitingRoom returns a shop where no worker runs, and billing has three retries: a and b
// are parked for one and three hours, and c is snoozed for two.
func newWaitingRoom(t *testing.T) (*shop, *jetstream.Consumer) {
	t.Helper()
	natstest.SkipBelow(t, "2.12")
	s := newShop(t, jetstream.StreamConfig{})
	billing := s.consumer(jetstream.ConsumerConfig{Durable: "billing"})
	s.postpone(billing, "orders.acme.eu", "a", ack.RetryAfter(time.Hour, errors.New("order 1001: timeout")))
	s.postpone(billing, "orders.globex.eu", "b", ack.RetryAfter(3*time.Hour, errors.New("order 1002: timeout")))
	s.postpone(billing, "orders.acme.us", "c", ack.Snooze(2*time.Hour, errors.New("closed today")))
	return s, billing
}

func TestRetriesAreListedSummarizedAndShown(t *testing.T) {
	t.Parallel()
	s, billing := newWaitingRoom(t)
	all := decode[[]listedRetry](t, s.ok(onBilling("retries list --json")...))
	require.Len(t, all, 3)
	id, due := fmt.Sprint(all[1].ID), all[2].Due.Format(time.RFC3339Nano)
	for flags, want := range map[string]string{
		"": "abc", "--limit 2": "ab", "--subject orders.*.eu": "ab", "--key acme": "ac", "--error 1002": "b", "--state snoozed": "c",
		"--seq 3": "c", "--id " + id: "b", "--due-before 90m": "a", "--due-from 90m": "bc", "--due-from -1d --due-before 150m": "ac",
		"--due-from " + due: "bc", "--due-before " + due: "a", "--key acme --state parked": "a",
	} {
		assert.Equal(t, want, s.retries(strings.Fields(flags)...), flags)
	}
	assert.Equal(t, "ab", s.retries("--cause", "order *: timeout"))
	assert.Equal(t, []string{"ID SEQ STATE DUE KEY SUBJECT ATTEMPTS ERROR", id + " 2 parked in 2h59m globex orders.globex.eu 1 order 1002: timeout"},
		words(s.ok(onBilling("retries list --key globex")...)))
	assert.Equal(t, result{0, "", "No retry of ORDERS > billing matches.\n"}, s.run(onBilling("retries list --key none")...))

	shown := words(s.ok(onBilling("retries show", id)...))
	assert.Subset(t, shown, []string{"ID " + id, "State parked", "Key globex", "Origin stream ORDERS, sequence 2", "History", "b"})
	assert.Regexp(t, `^1 \S+Z \S+ \S+ order 1002: timeout$`, shown[slices.Index(shown, "History")+2])
	assert.Equal(t, all[2], decode[listedRetry](t, s.ok(onBilling("retries show --seq 3 --json")...)))
	assert.Equal(t, "c", s.ok(onBilling("retries show --seq 3 --raw")...))
	assert.Contains(t, s.fails(1, onBilling("retries show 999")...), "--seq finds it")
	assert.Contains(t, s.fails(1, onBilling("retries show --seq 999")...), "has no retry of the message 999")
	assert.Equal(t, []string{"parked", "snoozed", "delayed", "set-aside", "ready", ":4"}, words(s.ok("__complete", "retries", "now", "--state", "")))

	s.publish("orders.acme.eu", "d")
	require.NoError(t, s.take(billing).NakWithDelay(time.Hour))
	s.shows("billing 0 1 3 4 0", "backlog", "ORDERS")
	for _, command := range []string{"retries list", "retries list --json", "retries summary", "retries summary --json", "retries now --seq 4"} {
		r := s.exits(0, onBilling(command)...)
		assert.Contains(t, r.err, "The consumer itself holds 1 message,", command)
		assert.NotContains(t, r.out, "consumer itself", command)
	}
	type group struct {
		Cause string
		Count int
	}
	assert.Equal(t, []group{{"order *: timeout", 2}, {"closed today", 1}}, decode[[]group](t, s.ok(onBilling("retries summary --json")...)))
}

func TestNowRunsEachRetryOnce(t *testing.T) {
	t.Parallel()
	s, billing := newWaitingRoom(t)
	dry := words(s.ok(onBilling("retries now --key acme --dry-run")...))
	require.Len(t, dry, 5)
	assert.Equal(t, "Would bring forward 2 retries of ORDERS > billing. Nothing was changed.", dry[4])
	assert.Empty(t, s.retries("--due-before", "1m"))

	assert.JSONEq(t, `{"stream": "ORDERS", "consumer": "billing", "action": "now", "retries": 1, "matched": 1, "dry_run": false}`,
		s.ok(onBilling("retries now --seq 1 --json")...))
	until(s, func(ready []listedRetry) bool { return len(ready) == 1 }, onBilling("retries list --state ready")...)
	const dueAlready = "1 matching retry was due already, and needed nothing.\n"
	assert.Equal(t, "Would bring forward 0 retries of ORDERS > billing. Nothing was changed.\n"+dueAlready,
		s.ok(onBilling("retries now --seq 1 --dry-run")...))

	s.env.ErrTerminal = true
	r := s.exits(0, onBilling("retries now --key acme")...)
	assert.Equal(t, "Brought forward 1 retry of ORDERS > billing.\n"+dueAlready, r.out)
	assert.Contains(t, r.err, "#] [1/1 ")
	assert.ElementsMatch(t, []string{"a", "c"}, s.work(billing, worker.Config{Key: tenant}, 2, nil))
	until(s, func(left []listedRetry) bool { return len(left) == 1 && left[0].Data == "b" }, onBilling("retries list")...)
}

func TestCancelRemovesOnlyWhatWasConfirmed(t *testing.T) {
	t.Parallel()
	s, billing := newWaitingRoom(t)
	assert.Contains(t, s.ok(onBilling("retries cancel --dry-run --yes")...), "Would cancel 3 retries of ORDERS > billing.")
	s.env.InTerminal, s.env.In = true, strings.NewReader("n\n")
	assert.Equal(t, "Cancel 3 retries of ORDERS > billing on "+s.server.URL()+" for good? [y/N] reprise: not confirmed, so nothing was cancelled\n",
		s.fails(1, onBilling("retries cancel")...))
	require.Equal(t, "abc", s.retries())

	s.env.ErrTerminal = true
	s.confirmAfter(func() { s.postpone(billing, "orders.acme.eu", "d", ack.RetryAfter(time.Hour, errors.New("late"))) })
	r := s.exits(0, onBilling("retries cancel --key acme")...)
	assert.Equal(t, "Cancelled 2 retries of ORDERS > billing.\n", r.out)
	assert.Contains(t, r.err, "#] [2/2 ")
	assert.Contains(t, r.err, "Spared 1 matching retry that came after the count.")
	assert.Equal(t, "bd", s.retries())

	s.confirmAfter(func() { s.ok(onBilling("retries now --key globex")...) })
	r = s.exits(1, onBilling("retries cancel --json")...)
	assert.JSONEq(t, `{"stream": "ORDERS", "consumer": "billing", "action": "cancel", "retries": 1, "matched": 2, "dry_run": false}`, r.out)
	assert.Contains(t, r.err, "too late to cancel: 1 retry ran or got a new ID after the count")
}

func TestCancelSaysWhenAWorkerHasTheRetry(t *testing.T) {
	t.Parallel()
	s, billing := newWaitingRoom(t)
	started, finish := make(chan struct{}), make(chan struct{})
	defer close(finish)
	s.serve(billing, worker.Config{Key: tenant}, func(context.Context, *jetstream.Msg) error {
		close(started)
		<-finish
		return nil
	})
	s.ok(onBilling("retries now --seq 2")...)
	<-started

	r := s.exits(1, onBilling("retries cancel --yes")...)
	assert.Equal(t, "Cancelled 2 retries of ORDERS > billing.\n1 matching retry could not be cancelled.\n", r.out)
	assert.Regexp(t, `^reprise: too late to cancel: retry \d+, of message 2, `, r.err)
}

func TestKeysAndErrorsCannotSteerTheTerminal(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const key = "\u009b\u202e"
	s := newShop(t, jetstream.StreamConfig{})
	s.postpone(s.consumer(jetstream.ConsumerConfig{Durable: "billing"}), "orders."+key, "a", ack.RetryAfter(time.Hour, errors.New("\x1b[2J"+key)))
	for _, command := range []string{
		"retries list", "retries list --json", "retries summary", "retries show --seq 1", "retries now --dry-run", "retries cancel --dry-run",
		"keys pause " + key, "keys list", "keys list --json", "keys resume --dry-run --json " + key, "keys resume " + key,
	} {
		r := s.exits(0, onBilling(command)...)
		assert.False(t, strings.ContainsAny(r.out+r.err, "\x1b"+key), "%s: %q", command, r)
		assert.Contains(t, r.out, `\u202e`, command)
	}
}
