package pace

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/clock"
)

const ms = time.Millisecond

// sent is an ack as it left the pacer, at a time since the rig's start.
type sent struct {
	Subject, Body string
	At            time.Duration
}

// rig is a pacer and its sink. In a bubble it starts on a multiple of the period.
type rig struct {
	*Pacer
	start   clock.Instant
	offline atomic.Bool
	skew    atomic.Int64 // What has been added to the wall clock.

	mu   sync.Mutex
	sent []sent
}

func newRig(period time.Duration) *rig {
	c := clock.Start()
	r := &rig{start: c.Now()}
	r.Pacer = New(period, c, r)
	r.wall = func() time.Time { return time.Now().Add(time.Duration(r.skew.Load())) }
	return r
}

func (r *rig) Online() bool { return !r.offline.Load() }

func (r *rig) Release(acks []Held, now clock.Instant) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, h := range acks {
		r.sent = append(r.sent, sent{h.Subject, string(h.AppendBody(nil, now)), now.Sub(r.start)})
	}
}

// after lets time pass and returns what has been sent since the last call.
func (r *rig) after(d time.Duration) []sent {
	time.Sleep(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	got := r.sent
	r.sent = nil
	return got
}

func (r *rig) nak(subject string, delay, lease time.Duration) bool {
	now := r.clock.Now()
	return r.HoldNak(&Held{Subject: subject, Due: now.Add(delay), Latest: now.Add(lease)}, now)
}

func (r *rig) ack(subject string, lease time.Duration, room int) bool {
	now := r.clock.Now()
	return r.HoldAck(&Held{Subject: subject, Latest: now.Add(lease)}, now, room)
}

func delayed(d time.Duration) string { return string(acking.AppendDelayedNak(nil, d)) }

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, newRig(DefaultPeriod)) })
}

func TestPeriod(t *testing.T) {
	t.Parallel()
	for configured, want := range map[time.Duration]time.Duration{0: 50 * ms, -1: 0, 20 * ms: 20 * ms} {
		assert.Equal(t, want, Period(configured))
	}
}

func TestBodyCarriesWhatRemains(t *testing.T) {
	t.Parallel()
	const now = 1000
	for held, want := range map[Held]string{
		{}:                                    "+ACK",
		{Due: now - 1, Offset: 5}:             "-NAK",
		{Due: now, Offset: -5}:                "-NAK",
		{Due: now + 1}:                        `-NAK {"delay": 1}`,
		{Due: now + 5, Offset: -5}:            `-NAK {"delay": 0}`,
		{Due: now + 5, Offset: -7}:            `-NAK {"delay": -2}`,
		{Due: clock.Never}:                    `-NAK {"delay": 9223372036854000000}`,
		{Due: clock.Never, Offset: -ms}:       `-NAK {"delay": 9223372036853000000}`,
		{Due: clock.Never, Offset: time.Hour}: `-NAK {"delay": 9223372036854775807}`,
		{Due: now + 1, Offset: math.MaxInt64}: `-NAK {"delay": 9223372036854775807}`,
	} {
		assert.Equal(t, want, string(held.AppendBody(nil, now)), "%+v", held)
	}
}

func TestBurstFallsOnTheWallClockWithNaksLast(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.skew.Store(int64(10 * ms))
		r.nak("a", 500*ms, time.Minute)
		assert.Empty(t, r.after(30*ms))
		r.nak("b", 500*ms, time.Minute)
		r.ack("c", time.Minute, 1)
		assert.Equal(t, []sent{{"c", "+ACK", 40 * ms}, {"a", delayed(460 * ms), 40 * ms}, {"b", delayed(490 * ms), 40 * ms}}, r.after(10*ms))

		r.nak("d", 500*ms, time.Minute)
		assert.Equal(t, []sent{{"d", delayed(450 * ms), 90 * ms}}, r.after(time.Second))
		assert.False(t, r.alarm.IsSet(), "an idle pacer runs no timer")
	})
}

func TestShortDelayIsWaitedOutHere(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.nak("a", 30*ms, time.Minute)
		r.nak("b", 20*ms, time.Minute)
		r.nak("c", 20*ms, time.Minute)
		r.nak("d", 50*ms, time.Minute)
		assert.Equal(t, []sent{{"b", "-NAK", 20 * ms}, {"c", "-NAK", 20 * ms}, {"a", "-NAK", 30 * ms}, {"d", "-NAK", 50 * ms}}, r.after(time.Second))
	})
}

func TestWhatThePacerDeclines(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		assert.False(t, r.nak("lease", time.Second, 49*ms))
		assert.False(t, r.ack("lease", 49*ms, 10))
		assert.True(t, r.ack("first", 50*ms, 1))
		assert.False(t, r.ack("no room", time.Minute, 1))
		r.Close()
		assert.False(t, r.nak("closed", time.Second, time.Minute))
		assert.False(t, r.ack("closed", time.Minute, 10))
		assert.Equal(t, []sent{{"first", "+ACK", 0}}, r.after(time.Second))

		off := newRig(0)
		assert.False(t, off.nak("off", time.Second, time.Minute))
		assert.False(t, off.ack("off", time.Minute, 10))
	})
}

func TestDelayRunsDownWhileOffline(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.offline.Store(true)
		r.nak("long", time.Second, time.Minute)
		r.nak("due", 120*ms, time.Minute)
		r.nak("lease", time.Second, 170*ms)
		assert.Equal(t, []sent{{"due", delayed(20 * ms), 100 * ms}, {"lease", delayed(850 * ms), 150 * ms}}, r.after(310*ms))
		r.offline.Store(false)
		assert.Equal(t, []sent{{"long", delayed(650 * ms), 350 * ms}}, r.after(time.Second))
	})
}

// This one runs on the real clock, since only there do timers race with callers.
func TestFlushLeavesNothingOnItsWay(t *testing.T) {
	t.Parallel()
	const callers, each = 4, 200
	r := newRig(20 * time.Microsecond)
	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			for i := range each {
				subject := string(rune(caller*each + i))
				assert.True(t, r.nak(subject, time.Duration(i)*time.Microsecond, time.Hour))
				r.Shrink()
				r.Flush()
				r.mu.Lock()
				assert.True(t, slices.ContainsFunc(r.sent, func(s sent) bool { return s.Subject == subject }))
				r.mu.Unlock()
			}
		})
	}
	wg.Wait()
	require.Len(t, r.sent, callers*each)
}

type discard struct{}

func (discard) Online() bool                  { return true }
func (discard) Release([]Held, clock.Instant) {}

func TestSteadyPacingDoesNotAllocate(t *testing.T) {
	c := clock.Start()
	p := New(time.Hour, c, discard{})
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		for range 10 {
			p.HoldNak(&Held{Subject: "a", Due: clock.Never, Latest: clock.Never}, c.Now())
		}
		p.Flush()
	}))
}

func TestWaitingCountsUntilDue(t *testing.T) {
	t.Parallel()
	at := func(d time.Duration) clock.Instant { return clock.Instant(d) }
	var w Waiting
	assert.False(t, w.Any())
	assert.Zero(t, w.Count(at(ms)))
	w.Add(at(1500*ms), at(ms))
	w.Add(at(1600*ms), at(ms))
	w.Add(at(time.Minute), at(ms))
	assert.True(t, w.Any())
	assert.Equal(t, 3, w.Count(at(1400*ms)))
	assert.Equal(t, 1, w.Count(at(2600*ms)))

	w.Add(clock.Never, at(time.Hour))
	assert.Len(t, w.dueIn, 1, "it does not grow when no one asks for the count")
	assert.Equal(t, 1, w.Count(at(1000*time.Hour)))
}
