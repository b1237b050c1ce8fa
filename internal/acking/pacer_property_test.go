package acking

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-go/reprise/ack"
)

// promise is an ack that the pacer took. Its times run from the rig's start.
type promise struct {
	held, latest time.Duration
	due          time.Duration // 0 for a plain ack.
	offset       time.Duration
}

// model knows what the pacer owes, and nothing of how it works.
type model struct {
	*rig
	period time.Duration
	owed   map[uint64]promise
	taken  int
	closed bool
	// onlineSince is when the link came up, and jumped when the wall clock last did.
	onlineSince, jumped time.Duration
}

// span draws a positive time, mostly within a few periods and often on a boundary.
func (m *model) span(t *rapid.T, label string) time.Duration {
	period := int64(m.period)
	return time.Duration(rapid.OneOf(
		rapid.Int64Range(1, 3*period),
		rapid.Map(rapid.Int64Range(1, 20), func(fifths int64) int64 { return fifths * period / 5 }),
	).Draw(t, label))
}

func (m *model) hold(t *rapid.T) {
	m.taken++
	now, lease := m.now(), m.span(t, "lease")
	p := promise{held: now, latest: now + lease}
	seq := uint64(m.taken)
	h := heldAck{m.deliver(seq), Ack{kind: ack.Ack}, m.start.Add(p.latest)}
	var held bool
	if rapid.Bool().Draw(t, "nak") {
		p.due, p.offset = now+m.span(t, "delay"), time.Duration(rapid.Int32().Draw(t, "offset"))
		h.kind, h.due, h.offset = ack.Nak, m.start.Add(p.due), p.offset
		held = m.pacer.holdNak(&h, m.clock.Now())
	} else {
		held = m.pacer.holdAck(&h, m.clock.Now(), m.taken)
	}
	if m.closed || lease >= m.period {
		require.Equal(t, !m.closed, held, "an open pacer takes whatever has the lease for it")
	}
	if held {
		m.owed[seq] = p
	}
}

// settle checks what was sent: by a flush, or else by the pacer's own timer.
func (m *model) settle(t *rapid.T, all []sent, flushed bool) {
	for _, s := range all {
		p, ok := m.owed[s.Seq]
		require.True(t, ok, "%v was sent twice, or declined and then sent", s)
		delete(m.owed, s.Seq)

		require.LessOrEqual(t, s.At, p.latest, "%v outlived its lease", s)
		switch {
		case p.due == 0:
			require.Equal(t, "+ACK", s.Body)
		case s.At >= p.due:
			require.Equal(t, sent{s.Seq, "-NAK", p.due}, s)
			continue
		default:
			require.Equal(t, delayed(p.due-s.At+p.offset), s.Body, "the retry is neither early nor late")
		}
		// A burst that was planned before a jump may keep the old phase.
		if !flushed && s.At > m.jumped+m.period {
			wall := time.Duration(m.clock.Time(m.start.Add(s.At)).UnixNano() + m.skew.Load())
			require.Zero(t, wall%m.period, "%v left between bursts", s)
		}
	}
	now := m.now()
	for seq, p := range m.owed {
		require.False(t, flushed, "%d stayed behind", seq)
		require.Less(t, now, p.latest, "%d is held past its lease", seq)
		require.True(t, p.due == 0 || now < p.due, "%d is held past its time", seq)
		if m.current() != 0 {
			require.Less(t, now, max(p.held, m.onlineSince)+m.period, "%d is held for over a period", seq)
		}
	}
	require.Equal(t, len(m.owed) == 0, m.idle(), "the timer runs while something is held, and only then")
}

func TestPacerOverAnyOrderOfEvents(t *testing.T) {
	t.Parallel()
	const century = int64(100 * 365 * 24 * time.Hour)
	// A century back is before 1970, where Unix time is negative.
	skews := rapid.OneOf(rapid.Int64Range(-century, century), rapid.Int64Range(-2*century, -century))
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			period := rapid.SampledFrom([]time.Duration{defaultPeriod, 7 * ms, time.Second}).Draw(t, "period")
			m := &model{rig: newRig(Settings{Pacing: period, ServerTimed: true}, time.Hour), period: period, owed: map[uint64]promise{}, jumped: -period}
			defer m.pacer.Close(t.Context())
			t.Repeat(map[string]func(*rapid.T){
				"hold": m.hold,
				"hold several": func(t *rapid.T) {
					for range 4 {
						m.hold(t)
					}
				},
				"wait": func(t *rapid.T) { m.settle(t, m.after(m.span(t, "wait")), false) },
				"jump": func(t *rapid.T) {
					m.skew.Store(skews.Draw(t, "skew"))
					m.jumped = m.now()
				},
				"link": func(*rapid.T) {
					if m.current() == 0 {
						m.reconnect()
					} else {
						m.cut()
					}
					m.onlineSince = m.now()
				},
				"shrink": func(*rapid.T) { m.pacer.Shrink() },
				"flush": func(t *rapid.T) {
					if m.taken > 40 {
						m.pacer.Close(t.Context())
						m.closed = true
					} else {
						require.NoError(t, m.pacer.Flush(t.Context()))
					}
					m.settle(t, m.after(0), true)
				},
				"": func(t *rapid.T) { m.settle(t, m.after(0), false) },
			})
			m.settle(t, m.after(5*period), false)
			require.Empty(t, m.owed)
		})
	})
}
