package acking

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
)

// vectors are bytes recorded from nats.zig.
type vectors struct {
	Acks []struct {
		ID                       string
		Calls, Results, Payloads []string
		Acked                    bool `json:"is_acked"`
	}
	Delays []struct {
		Millis  string `json:"delay_ms"`
		Payload string `json:"payload_debug"`
	} `json:"nak_with_delay"`
}

func loadVectors(t *testing.T) (v vectors) {
	t.Helper()
	text, err := os.ReadFile("testdata/wire.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &v))
	require.NotEmpty(t, v.Acks)
	require.NotEmpty(t, v.Delays)
	return v
}

func TestAckVectors(t *testing.T) {
	t.Parallel()
	kinds := map[string]ack.Kind{"ack": ack.Ack, "nak": ack.Nak, "term": ack.Term, "inProgress": ack.Progress}
	results := map[string]error{"ok": nil, "AlreadyAcked": ack.ErrAlreadyAcked}
	for _, v := range loadVectors(t).Acks {
		if v.ID == "wpi_after_ack" {
			// An intended difference: progress after a final ack is refused.
			v.Results[1], v.Payloads = "AlreadyAcked", v.Payloads[:1]
		}
		r := newRig(Settings{Pacing: -1}, time.Minute)
		ticket := r.deliver(1)
		for i, call := range v.Calls {
			kind, plain := kinds[call]
			var ms int64
			if !plain {
				_, err := fmt.Sscanf(call, "nakWithDelay(%d ms)", &ms)
				require.NoError(t, err)
				kind = ack.Nak
			}
			assert.ErrorIs(t, ticket.Send(kind, ms, ""), results[v.Results[i]], "%s: %s", v.ID, call)
		}
		sent := bodies(r.take())
		assert.Equal(t, v.Payloads, sent, v.ID)
		assert.Equal(t, v.Acked, ticket.Acked(), v.ID)
	}
}

func TestDelayVectors(t *testing.T) {
	t.Parallel()
	for _, v := range loadVectors(t).Delays {
		ms, err := strconv.ParseInt(v.Millis, 10, 64)
		if err != nil {
			require.ErrorIs(t, err, strconv.ErrRange) // And ms is the largest int64.
		}
		if ms > 9223372036854 {
			// An intended difference: the recorded bytes make a server redeliver at once.
			v.Payload = `-NAK {"delay": 9223372036854000000}`
		}
		r := newRig(Settings{Pacing: -1}, time.Minute)
		require.NoError(t, r.deliver(1).Send(ack.Nak, ms, ""))
		assert.Equal(t, []string{v.Payload}, bodies(r.take()), "%s ms", v.Millis)
	}
}
