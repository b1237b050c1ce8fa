package worker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
)

func TestDecisionAfterAFailure(t *testing.T) {
	const short, long = time.Second, time.Hour
	var (
		plain   = Config{}
		drops   = Config{MaxAttempts: 3, DropExhausted: true}
		letters = Config{MaxAttempts: 3, DeadLetter: new(deadletter.Queue)}
		aging   = Config{MaxAge: time.Minute, DeadLetter: new(deadletter.Queue)}
		parks   = Config{ParkAfter: time.Minute}
		full    = Config{ParkAfter: time.Minute, MaxAttempts: 3, DeadLetter: new(deadletter.Queue)}
		keyed   = Config{Key: KeyFromToken(0)}
	)
	nap, sleep := failure{snoozed: true, delay: short}, failure{snoozed: true, delay: long}
	shared, unrouted := failure{batchPanic: true, delay: short}, failure{unrouted: true, snoozed: true, delay: short}
	soon, late := failure{delay: short}, failure{delay: long}
	for name, row := range map[string]struct {
		cfg   Config
		facts facts
		want  decision
	}{
		"an ordinary failure":          {letters, facts{failure: soon, attempt: 2}, decision{action: retry, delay: short}},
		"no limit":                     {plain, facts{failure: late, attempt: 1000}, decision{action: retry, delay: long}},
		"the last attempt":             {letters, facts{failure: soon, attempt: 3}, decision{action: deadLetter}},
		"beyond it":                    {full, facts{failure: late, attempt: 4}, decision{action: deadLetter}},
		"the last attempt, dropped":    {drops, facts{failure: soon, attempt: 3}, decision{action: drop}},
		"permanent":                    {full, facts{failure: failure{permanent: true}, attempt: 1}, decision{action: deadLetter}},
		"permanent, with no way out":   {plain, facts{failure: failure{permanent: true, delay: short}}, decision{action: retry, delay: short}},
		"just young enough":            {aging, facts{failure: soon, age: 59 * time.Second}, decision{action: retry, delay: short}},
		"too old at its retry":         {aging, facts{failure: soon, age: 59*time.Second + 1}, decision{action: deadLetter}},
		"from the future":              {aging, facts{failure: late, age: -2 * long}, decision{action: deadLetter}},
		"a delay of ParkAfter":         {parks, facts{failure: failure{delay: time.Minute}}, decision{action: retry, delay: time.Minute}},
		"a longer delay":               {parks, facts{failure: late}, decision{park, long, retry}},
		"few slots left":               {parks, facts{failure: soon, ackPendingLow: true}, decision{park, short, retry}},
		"few slots, and no parking":    {plain, facts{failure: soon, ackPendingLow: true}, decision{action: retry, delay: short}},
		"expires":                      {full, facts{failure: soon, expires: true}, decision{park, short, deadLetter}},
		"expires, with no parking":     {letters, facts{failure: soon, expires: true}, decision{action: deadLetter, delay: short}},
		"expires, and may be dropped":  {drops, facts{failure: soon, expires: true}, decision{action: retry, delay: short}},
		"the last delivery":            {letters, facts{failure: soon, attempt: 1, atMaxDeliver: true}, decision{action: deadLetter, delay: short}},
		"the last delivery, parked":    {full, facts{failure: soon, attempt: 1, atMaxDeliver: true}, decision{park, short, deadLetter}},
		"the last delivery, dropped":   {drops, facts{failure: soon, attempt: 1, atMaxDeliver: true}, decision{action: drop, delay: short}},
		"a lost lease":                 {full, facts{failure: failure{leaseLost: true}, attempt: 3}, decision{action: abandon}},
		"the last lease is lost":       {letters, facts{failure: failure{leaseLost: true}, attempt: 3, atMaxDeliver: true}, decision{action: deadLetter}},
		"a stop":                       {full, facts{failure: failure{stopped: true, delay: long}, attempt: 3}, decision{action: handBack}},
		"a stop, and a delay asked":    {plain, facts{failure: failure{stopped: true, delay: long, askedDelay: long}}, decision{action: handBack, delay: long}},
		"a snooze at the last attempt": {full, facts{failure: sleep, attempt: 3, canPark: true}, decision{park, long, keep}},
		"a snooze, with no parking":    {plain, facts{failure: sleep}, decision{action: keep, delay: long}},
		"a short snooze":               {parks, facts{failure: nap, canPark: true}, decision{action: keep, delay: short}},
		"a short snooze, few slots":    {parks, facts{failure: nap, canPark: true, ackPendingLow: true}, decision{park, short, keep}},
		"a snooze beyond MaxAge":       {aging, facts{failure: sleep}, decision{action: deadLetter}},
		"a snooze at a stop":           {plain, facts{failure: failure{snoozed: true, stopped: true, delay: long}}, decision{action: keep, delay: long}},
		"ordered, or on a shelf":       {full, facts{failure: late, staysHere: true}, decision{action: keep, delay: long}},
		"ordered, the last attempt":    {full, facts{failure: late, staysHere: true, attempt: 3}, decision{action: deadLetter}},
		"with keys":                    {keyed, facts{failure: late}, decision{action: retry, delay: long}},
		"with keys, few slots":         {keyed, facts{failure: late, ackPendingLow: true}, decision{action: keep, delay: long}},
		"with keys, expires":           {keyed, facts{failure: late, expires: true}, decision{action: keep, delay: long}},
		"a batch's panic":              {letters, facts{failure: shared, attempt: 3}, decision{action: retry, delay: short}},
		"a batch's panic, last":        {letters, facts{failure: shared, atMaxDeliver: true}, decision{action: keep, delay: short}},
		"no route":                     {aging, facts{failure: unrouted, age: long, canPark: true}, decision{park, short, retry}},
		"no route, no parking":         {letters, facts{failure: unrouted, attempt: 9}, decision{action: retry, delay: short}},
		"no route, expires":            {letters, facts{failure: unrouted, expires: true}, decision{action: deadLetter, delay: short}},
		"no route, last":               {drops, facts{failure: unrouted, atMaxDeliver: true}, decision{action: keep, delay: short}},
		"no route, on a shelf":         {keyed, facts{failure: unrouted, staysHere: true, canPark: true}, decision{park, short, keep}},
		"no route, ordered":            {Config{PerKey: Limits{Ordered: true}}, facts{failure: unrouted, staysHere: true, canPark: true}, decision{action: keep, delay: short}},
		"a stop at the last delivery":  {full, facts{failure: failure{stopped: true, delay: short}, atMaxDeliver: true}, decision{park, short, deadLetter}},
	} {
		assert.Equal(t, row.want, decide(&row.cfg, &row.facts), name)
	}
}

func TestWhenMaxAckPendingRunsLow(t *testing.T) {
	for o, want := range map[ackPendingUse]bool{
		{limit: 1000, ownWaiting: 499}:                 false,
		{limit: 1000, ownWaiting: 500}:                 true,
		{limit: 1000, redelivered: 500}:                true,
		{limit: 1000, ownWaiting: 31, elsewhere: 500}:  true,
		{limit: 1000, ownWaiting: 30, elsewhere: 1000}: false,
		{limit: 1000, ownWaiting: 400, elsewhere: 499}: false,
		{limit: 1, ownWaiting: 1, redelivered: 1}:      false,
		{limit: -1, ownWaiting: 100_000}:               false,
	} {
		assert.Equal(t, want, o.isLow(), "%+v", o)
	}
}

func TestWhichFiltersAreRemoved(t *testing.T) {
	assert.Equal(t, []string{"s.b"}, removedFilters([]string{"s.a", "s.b"}, []string{"s.a"}))
	assert.Equal(t, []string{">"}, removedFilters(nil, []string{"s.a"}))
	assert.Empty(t, removedFilters([]string{"s.a", "s.b"}, []string{"s.*"}))
	assert.Empty(t, removedFilters([]string{"s.a"}, nil))
}

func TestHowLongAStreamKeepsAMessage(t *testing.T) {
	plain := &jetstream.StreamInfo{Config: jetstream.StreamConfig{MaxAge: time.Hour}}
	withTTL := &jetstream.StreamInfo{Config: jetstream.StreamConfig{MaxAge: time.Hour, AllowMsgTTL: true}}
	for _, row := range []struct {
		stream *jetstream.StreamInfo
		ttl    string
		want   time.Duration
	}{
		{nil, "", 0},
		{nil, "5s", 5 * time.Second},
		{plain, "never", time.Hour},
		{withTTL, "", time.Hour},
		{withTTL, "never", 0},
		{withTTL, "90", 90 * time.Second},
		{withTTL, "2h", time.Hour},
	} {
		assert.Equal(t, row.want, lifetime(row.stream, row.ttl), row.ttl)
	}
}
