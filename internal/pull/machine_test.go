package pull

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/wire"
)

const began clock.Instant = 1

func statusBlock(line string, fields ...string) string {
	return strings.Join(append([]string{"NATS/1.0 " + line}, fields...), "\r\n") + "\r\n\r\n"
}

func countedBlock(line string, msgs, bytes int) string {
	return statusBlock(line, "Nats-Pending-Messages: "+strconv.Itoa(msgs), "Nats-Pending-Bytes: "+strconv.Itoa(bytes))
}

// pulling returns a machine that has one pull open.
func pulling(t *testing.T, cfg Config, limit int) (*Machine, Request) {
	t.Helper()
	m := new(Machine)
	cfg.Until, cfg.Claim = began.Add(time.Second), new(Budget).NewClaim(nil)
	m.Start(&cfg, began)
	m.SetLimit(limit)
	var r Request
	require.True(t, m.Next(began, &r))
	return m, r
}

func TestStatuses(t *testing.T) {
	type sequel int
	const (
		ends sequel = iota
		staysOpen
		pullsAgain
		pullsLater
	)
	served := Outcome{Served: true}
	for _, row := range []struct {
		block string
		want  Outcome
		then  sequel
	}{
		{statusBlock("100 Idle Heartbeat", "Nats-Last-Consumer: 7"), Outcome{Served: true, Delivered: 7}, staysOpen},
		{statusBlock("400 Bad Request"), Outcome{Fatal: ErrRejected}, ends},
		{statusBlock("400 Bad Request - Priority Group missing"), Outcome{Fatal: ErrRejected}, ends},
		{statusBlock("404 No Messages"), served, pullsLater},
		{countedBlock("408 Request Timeout", 10, 0), served, pullsAgain},
		{countedBlock("408 Interest Expired", 10, 0), served, pullsAgain},
		{statusBlock("408 Requests Pending"), served, pullsLater},
		{countedBlock("409 Message Size Exceeds MaxBytes", 10, 5), Outcome{}, pullsAgain},
		{countedBlock("409 Batch Completed", 10, 5), Outcome{}, pullsAgain},
		{countedBlock("409 Server Shutdown", 10, 0), Outcome{LeaderLost: true}, pullsLater},
		{statusBlock("409 Leadership Change"), Outcome{LeaderLost: true}, pullsLater},
		{statusBlock("409 Exceeded MaxRequestBatch of 5"), served, pullsAgain},
		{statusBlock("409 Exceeded MaxRequestExpires of 1.5s"), served, pullsAgain},
		{statusBlock("409 Exceeded MaxRequestMaxBytes of 100"), served, pullsAgain},
		{statusBlock("409 Exceeded MaxRequestBatch of many"), Outcome{Fatal: ErrRejected}, ends},
		{statusBlock("409 Exceeded MaxWaiting"), Outcome{Trouble: ErrMaxWaiting}, pullsLater},
		{statusBlock("409 Consumer Deleted"), Outcome{Fatal: ErrConsumerDeleted}, ends},
		{statusBlock("409 Consumer is push based"), Outcome{Fatal: ErrPushConsumer}, ends},
		{statusBlock("409 Something New"), Outcome{Fatal: ErrRejected}, ends},
		{statusBlock("412 Required Api Level"), Outcome{Fatal: ErrRejected}, ends},
		{countedBlock("423 Nats-Wrong-Pin-Id", 10, 0), served, pullsLater},
		{statusBlock("423 Nats-Pin-Id mismatch"), served, pullsLater},
		{statusBlock("503"), Outcome{Trouble: ErrNoLeader, LeaderLost: true}, pullsLater},
	} {
		line, _, _ := strings.Cut(strings.TrimPrefix(row.block, "NATS/1.0 "), "\r")
		t.Run(line, func(t *testing.T) {
			m, r := pulling(t, Config{}, 10)
			got := m.Status(r.ID, "", row.block, began)
			require.ErrorIs(t, got.Fatal, row.want.Fatal)
			got.Fatal = row.want.Fatal
			assert.Equal(t, row.want, got)
			if row.then == ends {
				return
			}
			assert.Equal(t, row.then == staysOpen, m.Requested() == 10)
			assert.Equal(t, row.then == pullsAgain, m.Next(began, &r))
			if row.then == pullsLater {
				assert.True(t, m.Next(m.Deadline(began), &r))
			}
		})
	}
}

func TestWhatEndsAFetch(t *testing.T) {
	noMessages, timeout := statusBlock("404 No Messages"), countedBlock("408 Request Timeout", 10, 0)
	for name, row := range map[string]struct {
		cfg      Config
		arrived  int
		block    string
		finished bool
		fatal    error
	}{
		"its expiry":             {Config{}, 0, timeout, true, nil},
		"not an earlier expiry":  {Config{Limits: Limits{Expiry: time.Millisecond}}, 1, timeout, false, nil},
		"not a change of leader": {Config{}, 1, statusBlock("409 Leadership Change"), false, nil},
		"no wait":                {Config{NoWait: true}, 0, noMessages, true, nil},
		"eager with a message":   {Config{Eager: true}, 1, noMessages, true, nil},
		"not eager without one":  {Config{Eager: true}, 0, statusBlock("408 Requests Pending"), false, nil},
		"its bytes":              {Config{MaxBytes: 50}, 1, countedBlock("409 Message Size Exceeds MaxBytes", 9, 40), true, nil},
		"a message too large":    {Config{MaxBytes: 50}, 0, countedBlock("409 Message Size Exceeds MaxBytes", 10, 50), false, ErrExceedsMaxBytes},
		"MaxWaiting":             {Config{}, 0, statusBlock("409 Exceeded MaxWaiting"), false, ErrMaxWaiting},
	} {
		row.cfg.Mode = Once
		m, r := pulling(t, row.cfg, 10)
		for range row.arrived {
			m.Arrived(10, "", began)
		}
		assert.ErrorIs(t, m.Status(r.ID, "", row.block, began).Fatal, row.fatal, name)
		assert.Equal(t, row.finished, m.Finished(), name)
	}
}

func TestStatusOfAnEarlierInboxIsIgnored(t *testing.T) {
	m, old := pulling(t, Config{}, 10)
	m.Reset(began)
	require.True(t, m.Next(began, new(Request)))
	assert.Zero(t, m.Status(old.ID, "", countedBlock("408 Request Timeout", 10, 0), began))
	assert.Equal(t, 10, m.Requested())
}

func TestPushFollowsFlowControlAndHeartbeats(t *testing.T) {
	var m Machine
	m.Start(&Config{Mode: Push, Heartbeat: time.Second}, began)
	m.SetLimit(10)
	assert.False(t, m.Next(began, new(Request)))
	assert.Equal(t, "fc.1", m.Status(0, "fc.1", statusBlock("100 FlowControl Request"), began).FlowControl)
	heard := began.Add(time.Second)
	assert.Equal(t, "fc.2", m.Status(0, "", statusBlock("100 Idle Heartbeat", "Nats-Consumer-Stalled: fc.2"), heard).FlowControl)

	deadline := m.Deadline(heard)
	assert.Equal(t, 2*time.Second+Grace, deadline.Sub(heard))
	assert.Zero(t, m.Tick(deadline-1))
	assert.Equal(t, Outcome{Trouble: ErrNoHeartbeat, LeaderLost: true}, m.Tick(deadline))
}

func TestPinIsTakenFromDeliveriesUntilItIsRefused(t *testing.T) {
	m, r := pulling(t, Config{Priority: Priority{Group: "g"}, Limits: Limits{Pinned: true, Batch: 2}}, 10)
	require.False(t, m.Next(began, &r), "a second pull without the pin would never be served")
	m.Arrived(1, statusBlock("", `Nats-Pin-Id: not"json`), began)
	assert.Empty(t, m.Pin())
	m.Arrived(1, statusBlock("", "Nats-Pin-Id: abc"), began)
	require.True(t, m.Next(began, &r))
	assert.Equal(t, "abc", r.PinID)
	m.Status(r.ID, "", statusBlock("423 Nats-Pin-Id mismatch"), began)
	assert.Empty(t, m.Pin())
}

func TestRequestBody(t *testing.T) {
	assert.JSONEq(t, `{"batch":1}`, string((&Request{Batch: 1}).AppendJSON(nil)))
	full := Request{
		Batch: 2, MaxBytes: 3, Expiry: 4, Heartbeat: 5, NoWait: true, PinID: "pin",
		Priority: Priority{Group: "g", MinPending: 6, MinAckPending: 7, Level: 8},
	}
	assert.JSONEq(t, `{"batch":2,"max_bytes":3,"expires":4,"idle_heartbeat":5,"no_wait":true,
		"id":"pin","group":"g","min_pending":6,"min_ack_pending":7,"priority":8}`, string(full.AppendJSON(nil)))
}

func TestIsStatus(t *testing.T) {
	frame := func(reply, header, data string) *wire.Frame {
		return &wire.Frame{Reply: []byte(reply), Body: []byte(header + data), HeaderSize: len(header)}
	}
	assert.True(t, IsStatus(frame("", statusBlock("503"), "")))
	assert.True(t, IsStatus(frame("$JS.FC.S.C.x", statusBlock("100 FlowControl Request"), "")))
	assert.False(t, IsStatus(frame("$JS.ACK.S.C.1.1.1.1.0", statusBlock("409 Consumer Deleted"), "")))
	assert.False(t, IsStatus(frame("", statusBlock("503"), "data")))
	assert.False(t, IsStatus(frame("", "NATS/1.0\r\nA: b\r\n\r\n", "")))
	assert.False(t, IsStatus(frame("", "", "")))
}

func TestChangeOfLeaderFencesAPullThatMayHaveReachedTheNext(t *testing.T) {
	m, first := pulling(t, Config{}, 20)
	for range 12 {
		m.Arrived(1, "", began)
		m.Taken(1)
	}
	require.True(t, m.Next(began, new(Request)))
	// The status has no count, and the whole batch of the first pull hides the second.
	assert.True(t, m.Status(first.ID, "", statusBlock("409 Leadership Change"), began).Fence)
}
