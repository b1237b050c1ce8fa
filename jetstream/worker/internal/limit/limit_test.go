package limit

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/clock"
)

const lease = 30 * time.Second

func at(d time.Duration) clock.Instant { return clock.Instant(time.Hour + d) }

func TestRateAllowsABurstAndThenSpacesStarts(t *testing.T) {
	rules, now := &Rules{Interval: time.Second, Burst: 3}, at(0)
	rate := RateState(0).From(now)
	var starts []clock.Instant
	for range 5 {
		now = max(now, rate.Allows(rules))
		starts, rate = append(starts, now), rate.After(rules, now)
	}
	assert.Equal(t, []clock.Instant{at(0), at(0), at(0), at(time.Second), at(2 * time.Second)}, starts)
}

func TestRateMakesUpForALateTimerAndNoMore(t *testing.T) {
	rules, rate := &Rules{Interval: time.Second, Burst: 1}, RateState(at(0))
	assert.Equal(t, at(time.Second), rate.After(rules, at(timerSlack)).Allows(rules))
	assert.Equal(t, at(time.Minute+time.Second-timerSlack), rate.After(rules, at(time.Minute)).Allows(rules))
}

func TestBreakerStates(t *testing.T) {
	rules, until := &Rules{Failures: 2}, at(time.Second)
	closed, open := Breaker{Failures: 1}, Breaker{Failures: 2, OpenUntil: 1}
	for name, row := range map[string]struct {
		before  Breaker
		verdict Verdict
		after   Breaker
		changed bool
	}{
		"a first failure":           {Breaker{}, Verdict{Result: Failed}, closed, false},
		"a second":                  {closed, Verdict{Result: Failed}, Breaker{Failures: 2, OpenUntil: until}, true},
		"a success ends the row":    {closed, Verdict{Result: Succeeded}, Breaker{}, false},
		"a snooze does not":         {closed, Verdict{Result: Snoozed}, closed, false},
		"nor a permanent failure":   {closed, Verdict{}, closed, false},
		"an earlier call fails":     {open, Verdict{Result: Failed}, open, false},
		"an earlier call succeeds":  {open, Verdict{Result: Succeeded}, open, false},
		"the probe succeeds":        {open, Verdict{Result: Succeeded, Probe: true}, Breaker{}, true},
		"the probe fails":           {open, Verdict{Result: Failed, Probe: true}, Breaker{Failures: 2, Probes: 1, OpenUntil: until}, true},
		"the probe snoozes":         {open, Verdict{Result: Snoozed, Probe: true}, Breaker{Failures: 2, OpenUntil: until}, true},
		"the probe is inconclusive": {open, Verdict{Probe: true}, open, false},
	} {
		row.verdict.Cooldown = time.Second
		assert.Equal(t, row.changed, row.before.Record(rules, &row.verdict, at(0)), name)
		assert.Equal(t, row.after, row.before, name)
	}
}

func TestPermitsMoveOnlyWhenTheyAreGivenBack(t *testing.T) {
	var s Shared
	usable := func(id string, running int, now time.Duration) int {
		return s.Apply(&Rules{Concurrency: 5}, id, &Request{Running: running, Keep: running, Waiting: 10}, lease, at(now)).Usable
	}
	assert.Equal(t, 5, usable("a", 0, 0))
	assert.Zero(t, usable("b", 0, 0))
	assert.Equal(t, 3, usable("a", 5, 0), "its fair share")
	assert.Zero(t, usable("b", 0, 0), "five still run")
	usable("a", 3, 0)
	assert.Equal(t, 2, usable("b", 0, 0))
	assert.Equal(t, 2, usable("b", 2, lease-1))
	assert.Equal(t, 5, usable("b", 2, lease), "the other has died")
}

func TestWorkersTakeTurnsWhenPermitsAreFewer(t *testing.T) {
	var s Shared
	var holders []string
	for now := time.Duration(0); now < 4*permitTurn; now += permitTurn / 4 {
		for _, id := range []string{"a", "b", "c"} {
			g := s.Apply(&Rules{Concurrency: 1}, id, &Request{Waiting: 1}, lease, at(now))
			if g.Usable > 0 && (holders == nil || holders[len(holders)-1] != id) {
				holders = append(holders, id)
			}
		}
	}
	assert.Equal(t, []string{"a", "b", "c", "a"}, holders)
}

// docs/stored-formats.md specifies this form.
func TestStoredFormOfSharedLimits(t *testing.T) {
	s, rules := Shared{Breaker: Breaker{Failures: 5, Probes: 1, OpenUntil: 90}}, &Rules{Concurrency: 2, Interval: 10, Failures: 5}
	s.Apply(rules, "a", &Request{Waiting: 3, Starts: 3}, 1000, 100)
	text, err := json.Marshal(&s)
	require.NoError(t, err)
	assert.JSONEq(t, `{"workers":[{"id":"a","held":1,"want":1,"probe":true,"since_ns":100,"until_ns":1100}],
		"next_ns":110,"failures":5,"probes":1,"open_until_ns":90}`, string(text))
}
