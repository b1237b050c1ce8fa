package acking

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
)

// timeTwo has timers run for the young message 1 and the old message 2, both due at 1 s.
func (r *rig) timeTwo(t *testing.T) {
	nak(t, r.deliver(1), time.Second)
	nak(t, r.deliverAs(2, 1, time.Now().Add(-time.Hour)), time.Second)
	fallback := delayed(950*ms + FallbackMargin)
	require.Equal(t, []sent{{1, fallback, 50 * ms}, {2, fallback, 50 * ms}}, r.after(100*ms))
}

func bySeq(all []sent) []sent {
	slices.SortStableFunc(all, func(a, b sent) int { return int(a.Seq) - int(b.Seq) })
	return all
}

func TestWhatFollowsAFallback(t *testing.T) {
	t.Parallel()
	plain := func(at time.Duration) []sent { return []sent{{1, "-NAK", at}, {2, "-NAK", at}} }
	exact := []sent{{1, delayed(900 * ms), 100 * ms}, {2, delayed(900 * ms), 100 * ms}}
	stallFor := func(d time.Duration) func(context.Context, *rig) {
		return func(_ context.Context, r *rig) { r.stall(); time.Sleep(d); r.resume() }
	}
	leases := func(leases ...time.Duration) func(context.Context, *rig) {
		return func(_ context.Context, r *rig) { r.Update(&Limits{Leases: leases}) }
	}
	for name, row := range map[string]struct {
		event func(context.Context, *rig)
		want  []sent
	}{
		"nothing":         {func(context.Context, *rig) {}, plain(time.Second)},
		"a flush":         {func(ctx context.Context, r *rig) { _ = r.pacer.Flush(ctx) }, exact},
		"a close":         {func(ctx context.Context, r *rig) { r.pacer.Close(ctx) }, exact},
		"a shrink":        {func(_ context.Context, r *rig) { r.pacer.Shrink() }, plain(time.Second)},
		"a short stall":   {stallFor(1200 * ms), plain(1300 * ms)},
		"a long stall":    {stallFor(1700 * ms), nil},
		"a reconnect":     {func(_ context.Context, r *rig) { r.reconnect() }, exact[:1]},
		"an outage":       {func(_ context.Context, r *rig) { r.cut(); time.Sleep(time.Second); r.reconnect() }, nil},
		"a lost leader":   {func(_ context.Context, r *rig) { r.LeaderLost() }, plain(time.Second)[:1]},
		"a deletion":      {func(_ context.Context, r *rig) { r.Invalidate() }, nil},
		"a redelivery":    {func(_ context.Context, r *rig) { r.deliverAs(1, 2, time.Now()) }, plain(time.Second)[1:]},
		"a shorter lease": {leases(time.Minute, time.Second), nil},
		"a longer lease":  {leases(time.Hour), plain(time.Second)},
		"a flush on a stalled link": {func(ctx context.Context, r *rig) {
			r.stall()
			time.AfterFunc(2*time.Second, r.resume)
			_ = r.pacer.Flush(ctx)
		}, nil},
		"a close on a stalled link": {func(ctx context.Context, r *rig) {
			r.stall()
			ctx, cancel := context.WithTimeout(ctx, 100*ms)
			defer cancel()
			r.pacer.Close(ctx)
			r.resume()
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, Settings{}, time.Minute, func(t *testing.T, r *rig) {
				r.timeTwo(t)
				row.event(t.Context(), r)
				assert.Equal(t, row.want, bySeq(r.after(time.Minute)))
				assert.True(t, r.idle())
				assert.Zero(t, r.timers.Load())
			})
		})
	}
}

func TestWhatIsLeftToTheServer(t *testing.T) {
	t.Parallel()
	const lease = 4 * time.Second // Its last safe moment is at 3 s.
	for name, row := range map[string]struct {
		settings Settings
		delay    time.Duration
		prepare  func(*rig, *Ack)
	}{
		"the switch":           {serverTimed, time.Second, func(*rig, *Ack) {}},
		"a delay near the end": {Settings{}, 2901 * ms, func(*rig, *Ack) {}},
		"a confirmed NAK":      {Settings{}, time.Second, func(_ *rig, a *Ack) { a.confirmID = 1 }},
		"the last delivery":    {Settings{}, time.Second, func(r *rig, _ *Ack) { r.Update(&Limits{Leases: []time.Duration{lease}, MaxDeliver: 1}) }},
		"a lost leader":        {Settings{}, time.Second, func(r *rig, _ *Ack) { r.LeaderLost() }},
		"a link that is slow":  {Settings{}, time.Second, func(r *rig, _ *Ack) { r.pacer.LinkUp(); r.pacer.timers.probe.usualTrip = 400 * ms }},
		"a link that is newer": {Settings{}, time.Second, func(r *rig, _ *Ack) { time.Sleep(time.Nanosecond); r.reconnect() }},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, row.settings, lease, func(t *testing.T, r *rig) {
				ticket := r.deliverAs(1, 1, time.Now().Add(-time.Hour))
				a, _ := ticket.newAck(ack.Nak, ack.Millis(row.delay), "")
				row.prepare(r, &a)
				require.NoError(t, ticket.queue(&a, r.clock.Now()))
				assert.Equal(t, []sent{{1, delayed(row.delay - 50*ms), 50 * ms}}, r.after(time.Minute))
				assert.Equal(t, r.start.Add(row.delay), r.ServerTimedUntil())
			})
		})
	}
}

func TestPlainNakStaysWithinTheLease(t *testing.T) {
	withRig(t, Settings{}, 4*time.Second, func(t *testing.T, r *rig) {
		nak(t, r.deliver(1), 2900*ms)
		require.Len(t, r.after(time.Second), 1)
		r.stall()
		time.Sleep(2001 * ms)
		r.resume()
		assert.Empty(t, r.after(time.Minute))
	})
}

func TestFallbackMakesUpForBackOff(t *testing.T) {
	withRig(t, Settings{}, time.Minute, func(t *testing.T, r *rig) {
		r.Update(&Limits{Leases: []time.Duration{time.Minute, 2 * time.Minute}})
		nak(t, r.deliverAs(1, 2, time.Now()), time.Second)
		assert.Equal(t, []string{delayed(950*ms + FallbackMargin - time.Minute), "-NAK"}, bodies(r.after(time.Minute)))
		assert.Zero(t, r.ServerTimedUntil())
	})
}

func TestPingGoesAheadOnAFarLink(t *testing.T) {
	withRig(t, Settings{}, time.Minute, func(t *testing.T, r *rig) {
		r.setTrip(200 * ms)
		for range 2 { // One answer could be that of a stall.
			r.pacer.LinkUp()
			r.pacer.ping(r.current(), func(bool) {})
		}
		time.Sleep(time.Second)
		nak(t, r.deliver(1), time.Second)
		assert.Equal(t, sent{1, "-NAK", 2 * time.Second}, r.after(time.Minute)[1])
	})
}

func TestSlowLinkIsMeasuredAgain(t *testing.T) {
	withRig(t, Settings{}, time.Minute, func(t *testing.T, r *rig) {
		frames := func(seq uint64) int {
			nak(t, r.deliver(seq), time.Second)
			return len(r.after(5 * time.Second))
		}
		r.setTrip(time.Second)
		assert.Equal(t, []int{1, 1}, []int{frames(1), frames(2)})
		assert.NotZero(t, r.ServerTimedUntil(), "the second has its exact delay")
		r.setTrip(0)
		assert.Equal(t, []int{1, 2}, []int{frames(3), frames(4)})
	})
}

func TestTimerQueueSorts(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var q timerQueue
		var model []clock.Instant
		for _, due := range rapid.SliceOfN(rapid.Int64Range(-8, 20), 0, 200).Draw(t, "pushes, and pops below 0") {
			if due >= 0 {
				q.push(&timer{due: clock.Instant(due)})
				model = append(model, clock.Instant(due))
			} else if slices.Sort(model); len(model) > 0 {
				require.Equal(t, model[0], q.pop().due)
				model = model[1:]
			}
		}
	})
}

func TestOnlyARenewalThatIsConfirmedInTimeLetsARetryBeTimed(t *testing.T) {
	t.Parallel()
	const lease = 4 * time.Second
	confirmedAfter := func(wait time.Duration) func(*rig, *Ticket) {
		return func(r *rig, ticket *Ticket) {
			sent := r.clock.Now()
			time.Sleep(wait)
			ticket.ConfirmLease(sent)
		}
	}
	unconfirmed := func(_ *rig, ticket *Ticket) { _ = ticket.Send(ack.Progress, 0, "") }
	for name, row := range map[string]struct {
		at, delay time.Duration
		renew     func(*rig, *Ticket)
		timed     bool
	}{
		"confirmed":                     {2 * time.Second, 2 * time.Second, confirmedAfter(0), true},
		"confirmed late":                {2 * time.Second, 200 * ms, confirmedAfter(2 * time.Second), false},
		"sent late":                     {lease, time.Second, confirmedAfter(0), false},
		"unconfirmed":                   {2 * time.Second, 2 * time.Second, unconfirmed, false},
		"unconfirmed, but never needed": {time.Second, time.Second, unconfirmed, true},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, Settings{}, lease, func(t *testing.T, r *rig) {
				ticket := r.deliver(1)
				time.Sleep(row.at)
				row.renew(r, ticket)
				nak(t, ticket, row.delay)
				assert.Equal(t, row.timed, slices.Contains(bodies(r.after(time.Minute)), "-NAK"))
			})
		})
	}
}
