package cli_test

import (
	"encoding/base64"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
)

// newGraveyard returns a shop with the letters a, b and c of billing, on which a worker
// has run, and d of shipping, on which none has.
func newGraveyard(t *testing.T) (*shop, *jetstream.Consumer) {
	t.Helper()
	s := newShop(t, jetstream.StreamConfig{})
	billing := s.consumer(jetstream.ConsumerConfig{Durable: "billing", FilterSubject: "orders.pay.*"})
	shipping := s.consumer(jetstream.ConsumerConfig{Durable: "shipping", FilterSubject: "orders.ship.*"})
	s.publish("orders.pay.eu", "paid")
	s.work(billing, worker.Config{}, 1, nil)
	s.bury(billing, msg.Msg{Subject: "orders.pay.eu", Data: []byte("a")}, "timeout")
	s.bury(billing, msg.Msg{Subject: "orders.pay.us", Data: []byte("b")}, "card declined")
	s.bury(billing, msg.Msg{Subject: "orders.pay.eu", Data: []byte("c")}, "card declined")
	s.bury(shipping, msg.Msg{Subject: "orders.ship.eu", Data: []byte("d")}, "timeout")
	return s, billing
}

func TestListFilters(t *testing.T) {
	t.Parallel()
	s, _ := newGraveyard(t)
	third := decode[struct{ Stored time.Time }](t, s.ok("dlq", "show", "ORDERS", "3", "--json")).Stored.Format(time.RFC3339Nano)
	for flags, want := range map[string]string{
		"": "abcd", "--consumer shipping": "d", "--subject orders.*.eu": "acd", "--error declined": "bc",
		"--id 2": "b", "--id 2-3": "bc", "--limit 2": "ab", "--since 1h": "abcd", "--until 1d": "", "--cause timeout": "ad", "--cause card": "",
		"--since " + third: "cd", "--until " + third: "ab", "-c billing --error timeout": "a", "--seq 3": "b",
	} {
		assert.Equal(t, want, strings.Join(s.letters(strings.Fields(flags)...), ""), flags)
	}
	rows := words(s.ok("dlq", "list", "ORDERS", "--id", "2"))
	assert.Equal(t, "ID AGE CONSUMER SUBJECT ATTEMPTS ERROR", rows[0])
	assert.Regexp(t, `^2 \S+ billing orders.pay.us 3 card declined$`, rows[1])
	assert.Equal(t, result{0, "", "No dead letter of ORDERS matches.\n"}, s.run("dlq", "list", "ORDERS", "--error", "none"))
	assert.Contains(t, s.fails(1, "dlq", "list", "ORDERS", "--subject", "a..b"), "subject")
	assert.Contains(t, s.fails(1, "dlq", "show", "ORDERS", "9"), "shows the IDs")
}

func TestSummaryGivesCausesThatSelectTheirLetters(t *testing.T) {
	t.Parallel()
	s, billing := newGraveyard(t)
	const long = ": the gateway can't be reached from here, and will not be for some time"
	for _, order := range []string{"1001", "1002", "1003"} {
		s.bury(billing, msg.Msg{Subject: "orders.pay.eu", Data: []byte(order)}, "order "+order+long)
	}
	type group struct {
		Cause       string
		Count       int
		Consumers   []string
		SampleID    uint64 `json:"sample_id"`
		SampleError string `json:"sample_error"`
	}
	assert.Equal(t, []group{
		{"order *" + long, 3, []string{"billing"}, 7, "order 1003" + long},
		{"card declined", 2, []string{"billing"}, 3, "card declined"},
		{"timeout", 2, []string{"billing", "shipping"}, 4, "timeout"},
	}, decode[[]group](t, s.ok("dlq", "summary", "ORDERS", "--json")))
	span := decode[[]struct{ First, Last time.Time }](t, s.ok("dlq", "summary", "ORDERS", "--json", "--id", "5-7"))[0]
	assert.True(t, span.First.Before(span.Last))
	assert.Equal(t, "[]\n", s.ok("dlq", "summary", "ORDERS", "--json", "--error", "none"))

	s.env.Width = 40
	lines := words(s.ok("dlq", "summary", "ORDERS"))
	assert.Regexp(t, `^3 dead letters of billing, first \S+ ago, last \S+ ago$`, lines[0])
	assert.Equal(t, []string{
		"Cause order *" + long, `Filter --cause $'order *` + strings.Replace(long, "'", `\'`, 1) + "'", "Sample ID 7: order 1003: the gateway…",
	}, lines[1:4])
	assert.Equal(t, "7 dead letters of ORDERS, with 3 causes.", lines[len(lines)-1])

	assert.Equal(t, "Replayed 3 dead letters of ORDERS.\n", s.ok("dlq", "replay", "ORDERS", "--cause", "order *"+long))
	assert.Equal(t, "Purged 2 dead letters of ORDERS.\n", s.ok("dlq", "purge", "ORDERS", "--cause", "timeout", "--yes"))
	assert.Equal(t, []string{"b", "c"}, s.letters())
}

func TestShowPrintsTheHistory(t *testing.T) {
	t.Parallel()
	s := newShop(t, jetstream.StreamConfig{})
	s.publish("orders.new", "a")
	cfg := worker.Config{History: 2, MaxAttempts: 3, Backoff: ack.Schedule{time.Millisecond}}
	s.work(s.consumer(jetstream.ConsumerConfig{Durable: "billing"}), cfg, 3, errors.New("down\nagain"))

	history := decode[struct {
		History []struct {
			Attempt       int
			Failed        time.Time
			Error, Worker string
		}
	}](t, s.ok("dlq", "show", "ORDERS", "1", "--json")).History
	require.Len(t, history, 2)
	_, table, _ := strings.Cut(s.ok("dlq", "show", "ORDERS", "1"), "\nHistory\n")
	rows := words(table)
	assert.Equal(t, "ATTEMPT FAILED TOOK WORKER ERROR", rows[0])
	for i, a := range history {
		assert.Equal(t, i+2, a.Attempt)
		assert.Equal(t, "down\nagain", a.Error)
		cells := strings.Fields(rows[i+1])
		assert.Equal(t, []string{strconv.Itoa(i + 2), a.Failed.Format(time.RFC3339), a.Worker, `down\nagain`}, slices.Delete(cells, 2, 3))
	}
}

func TestStoredTextCannotSteerTheTerminal(t *testing.T) {
	t.Parallel()
	const wide, all = "\u009b\u202e", "\x1b[2J\a\u009b\u202e"
	s := newShop(t, jetstream.StreamConfig{})
	c := s.consumer(jetstream.ConsumerConfig{Durable: "c\u202e", AckPolicy: jetstream.AckAll})
	m := msg.Msg{Subject: "orders." + wide, Data: []byte("body\r" + all)}
	m.Header.Add("Key", "value"+all)
	m.Header.Add("Key", "again")
	s.bury(c, m, "error"+all+"\nID  forged")
	s.bury(c, msg.Msg{Subject: "orders.binary", Data: []byte{0xff, 0x9b, 0}}, "binary")

	s.env.OutTerminal = true
	for _, command := range []string{
		"backlog ORDERS", "backlog ORDERS --json", "doctor ORDERS", "doctor ORDERS --json", "dlq list ORDERS", "dlq list ORDERS --json",
		"dlq show ORDERS 1", "dlq show ORDERS 1 --json", "dlq show ORDERS 1 --raw", "dlq purge ORDERS --dry-run",
		"dlq replay ORDERS --dry-run --republish", "dlq replay ORDERS", "dlq summary ORDERS", "dlq summary ORDERS --json",
		"dlq list ORDERS -c mistyped", "backlog ORDERS x\u202e",
	} {
		r := s.run(strings.Fields(command)...)
		assert.False(t, strings.ContainsAny(r.out+r.err, "\r\x1b\a"+wide), "%s: %q", command, r)
		assert.Contains(t, r.out+r.err, `\u202e`, command)
		assert.NotContains(t, r.out, "\nID  forged", command)
	}
	assert.Contains(t, s.ok("dlq", "show", "ORDERS", "2"), "ff 9b 00")

	s.env.OutTerminal = false
	assert.Equal(t, string(m.Data), s.ok("dlq", "show", "ORDERS", "1", "--raw"))
	letter := decode[map[string]any](t, s.ok("dlq", "show", "ORDERS", "1", "--json"))
	for _, moment := range []string{"stored", "published", "last_failed"} {
		assert.WithinDuration(t, time.Now(), must(time.Parse(time.RFC3339, letter[moment].(string))), time.Hour)
		delete(letter, moment)
	}
	assert.Len(t, letter["history"], 1)
	delete(letter, "history")
	assert.Equal(t, map[string]any{
		"id": 1.0, "stream": "ORDERS", "stream_seq": 1.0, "consumer": c.Name(), "subject": m.Subject, "attempts": 3.0, "replays": 0.0,
		"error": "error" + all + "\nID  forged", "header": map[string]any{"Key": []any{"value" + all, "again"}},
		"data": string(m.Data), "data_base64": base64.StdEncoding.EncodeToString(m.Data),
	}, letter)
	assert.NotContains(t, decode[map[string]any](t, s.ok("dlq", "show", "ORDERS", "2", "--json")), "data")
}

func TestReplay(t *testing.T) {
	t.Parallel()
	s, billing := newGraveyard(t)
	dry := s.ok("dlq", "replay", "ORDERS", "--error", "declined", "--dry-run")
	assert.Contains(t, dry, "orders.pay.us")
	assert.Contains(t, dry, "Would replay 2 dead letters of ORDERS.")
	require.Len(t, s.letters(), 4)

	s.env.ErrTerminal = true
	began := time.Now()
	r := s.exits(0, "dlq", "replay", "ORDERS", "--error", "declined", "--rate", "4")
	assert.GreaterOrEqual(t, time.Since(began), 250*time.Millisecond)
	assert.Equal(t, "Replayed 2 dead letters of ORDERS.\n", r.out)
	assert.Contains(t, r.err, "#] [2/2 ")
	assert.ElementsMatch(t, []string{"b", "c"}, s.work(billing, worker.Config{}, 2, nil))

	s.env.ErrTerminal = false
	r = s.exits(1, "dlq", "replay", "ORDERS", "--json", "--rate", "0")
	assert.JSONEq(t, `{"stream": "ORDERS", "action": "replay", "letters": 1, "dry_run": false}`, r.out)
	assert.Contains(t, r.err, "--republish")
	assert.NotContains(t, r.err, "Replaying")
	assert.Equal(t, []string{"d"}, s.letters())

	s.ok("dlq", "replay", "ORDERS", "--republish")
	assert.Empty(t, s.letters())
	assert.Equal(t, "d", string(s.take(must(s.js.Consumer(t.Context(), "ORDERS", "shipping"))).Data()))
}

func TestAnInterruptedReplayLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	s, billing := newGraveyard(t)
	want := []string{"a", "b", "c"}
	for i := range 10 {
		want = append(want, strconv.Itoa(i))
		s.bury(billing, msg.Msg{Subject: "orders.pay.eu", Data: []byte(strconv.Itoa(i))}, "timeout")
	}
	s.env.ErrTerminal = true
	s.onOutput = func(text string, interrupt func()) {
		if strings.Count(text, "/13") > 1 {
			interrupt()
		}
	}
	r := s.exits(130, "dlq", "replay", "ORDERS", "-c", "billing", "--rate", "10", "--json")
	assert.Contains(t, r.err, "The same command replays the rest.")
	s.onOutput = nil
	left := len(s.letters("-c", "billing"))
	require.Positive(t, left)
	assert.Equal(t, len(want)-left, decode[struct{ Letters int }](t, r.out).Letters)

	s.ok("dlq", "replay", "ORDERS", "-c", "billing")
	assert.Equal(t, "billing 0 0 13 13 0", words(s.ok("backlog", "ORDERS", "billing"))[1])
	assert.ElementsMatch(t, want, s.work(billing, worker.Config{}, len(want), nil))
}

func TestPurgeDeletesOnlyWhatWasConfirmed(t *testing.T) {
	t.Parallel()
	s, billing := newGraveyard(t)
	s.env.In = strings.NewReader("y\n")
	assert.Contains(t, s.fails(2, "dlq", "purge", "ORDERS"), "--yes")
	assert.Contains(t, s.ok("dlq", "purge", "ORDERS", "--dry-run", "--yes"), "Would purge 4 dead letters")

	s.env.InTerminal, s.env.ErrTerminal = true, true
	for _, answer := range []string{"", "\n", "n\n", "yes please\n"} {
		s.env.In = strings.NewReader(answer)
		assert.Contains(t, s.fails(1, "dlq", "purge", "ORDERS"), "Delete 4 dead letters of ORDERS on "+s.server.URL())
	}
	silent, keyboard := io.Pipe()
	defer keyboard.Close()
	s.env.In, s.onOutput = silent, func(_ string, interrupt func()) { interrupt() }
	assert.Contains(t, s.fails(130, "dlq", "purge", "ORDERS"), "Nothing was deleted.")
	s.onOutput = nil
	require.Len(t, s.letters(), 4)

	assert.Equal(t, "Purged 1 dead letter of ORDERS.\n", s.ok("dlq", "purge", "ORDERS", "--id", "2", "--yes"))
	s.confirmAfter(func() { s.bury(billing, msg.Msg{Subject: "orders.pay.eu", Data: []byte("late")}, "timeout") })
	assert.Contains(t, s.exits(0, "dlq", "purge", "ORDERS").err, "#] [3/3 ")
	assert.Equal(t, []string{"late"}, s.letters())
}

func TestADamagedLetterHidesNoOtherAndGoesOnlyByItsID(t *testing.T) {
	t.Parallel()
	s, billing := newGraveyard(t)
	s.publish("$REPRISE.DEAD.ORDERS.letter.billing.0.0", "not a letter")
	s.bury(billing, msg.Msg{Subject: "orders.pay.eu", Data: []byte("e")}, "timeout")

	r := s.exits(1, "dlq", "list", "ORDERS", "--json")
	assert.Len(t, decode[[]struct{}](t, r.out), 5)
	assert.Contains(t, r.err, "letter 5")
	r = s.exits(1, "dlq", "summary", "ORDERS")
	assert.Contains(t, r.out, "5 dead letters of ORDERS, with 2 causes.")
	assert.Contains(t, r.err, "deletes a damaged letter")
	assert.Contains(t, s.exits(1, "dlq", "purge", "ORDERS", "--yes").out, "Purged 5 dead letters")
	assert.Contains(t, s.ok("dlq", "purge", "ORDERS", "--yes", "--id", "5"), "Purged 1 dead letter")
	assert.Empty(t, s.letters())
}
