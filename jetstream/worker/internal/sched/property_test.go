package sched

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-go/reprise/internal/clock"
)

// delivery is what the model knows of a job. It goes by what the scheduler has been told, not by its state.
type delivery struct {
	source            Source
	last, refused     bool
	job               Job[*delivery]
	place             place
	starts, settlings int
}

type place uint8

const (
	inQueue place = iota
	inSlot
	offSlot
	toStore
	toNak
	gone
)

// model drives a scheduler as a dispatcher could, and checks each of its decisions.
type model struct {
	s   *Scheduler[*delivery]
	cfg Config
	now clock.Instant
	all []*delivery

	control                    Control
	controlAt, deliveredAt     clock.Instant
	unreadable                 bool
	stopped, pullsEnded, ended bool
}

func newModel(t *rapid.T) *model {
	m := &model{now: 1, controlAt: 1, control: Control{Lease: 4 * time.Second}, cfg: Config{
		Slots: rapid.IntRange(1, 4).Draw(t, "slots"), Prefetch: rapid.SampledFrom([]int{0, 0, 3}).Draw(t, "prefetch"),
	}}
	m.s = New[*delivery](m.cfg, m.control, m.now)
	return m
}

func (m *model) at(places ...place) []*delivery {
	return slices.DeleteFunc(slices.Clone(m.all), func(d *delivery) bool { return !slices.Contains(places, d.place) })
}

func (m *model) pick(t *rapid.T, places ...place) *delivery {
	candidates := m.at(places...)
	if len(candidates) == 0 {
		t.Skip("no such job")
	}
	return candidates[rapid.IntRange(0, len(candidates)-1).Draw(t, "job")]
}

func (m *model) paused() bool { return m.now < m.control.PausedUntil }

func (m *model) canStore(d *delivery) bool {
	return m.control.CanStore && !d.refused && d.source != Rescue
}

func (m *model) end(d *delivery) { d.place, d.settlings = gone, d.settlings+1 }

func (m *model) arrive(t *rapid.T) {
	if m.pullsEnded {
		t.Skip("nothing arrives any more")
	}
	source := rapid.SampledFrom([]Source{Consumer, Consumer, Due, Rescue}).Draw(t, "source")
	for range rapid.IntRange(1, 4).Draw(t, "count") {
		d := &delivery{source: source, last: source == Consumer && rapid.IntRange(0, 5).Draw(t, "last") == 0}
		m.all = append(m.all, d)
		m.s.Arrived(d, Arrival{Source: source, Size: 1, AtMaxDeliver: d.last, RenewBy: m.now.Add(time.Second)}, m.now)
	}
	if source == Consumer {
		m.deliveredAt = m.now
	}
}

func (m *model) start(t *rapid.T) {
	could := m.s.CanStart(m.now)
	j, started := m.s.Start(m.now)
	if require.Equal(t, could, started); !started {
		return
	}
	d, running := j.Msg, m.at(inSlot)
	require.Equal(t, inQueue, d.place, "a job starts only from the queue")
	require.False(t, m.ended, "a start after the end")
	require.False(t, m.paused(), "a start in a pause")
	require.Less(t, len(running), m.cfg.Slots)
	if m.control.MaxAckPending > 0 {
		require.Less(t, len(running), m.control.MaxAckPending)
	}
	require.False(t, j.Solo && slices.ContainsFunc(running, func(r *delivery) bool { return r.job.Solo }), "two solo jobs")
	switch {
	case m.stopped:
		require.True(t, d.last && !m.canStore(d), "a start after a stop, of a job that had another way")
	case d.source != Consumer:
		require.False(t, m.control.Standby, "a standby runs a retry")
		require.LessOrEqual(t, m.now.Sub(m.controlAt), ControlLife, "a retry starts on old controls")
	default:
		require.True(t, m.unreadable || m.now.Sub(max(m.controlAt, m.deliveredAt)) <= ControlLife, "a job starts on old controls")
		require.False(t, m.control.Displaced && m.deliveredAt < m.controlAt && m.canStore(d), "a start after the pin has gone")
	}
	d.job, d.place = j, inSlot
	d.starts++
}

func (m *model) tick(t *rapid.T, mayLose bool) {
	var p Plan[*delivery]
	m.s.Tick(m.now, &p)
	if len(p.Store)+len(p.Nak) > 0 {
		require.Equal(t, m.stopped, m.pullsEnded, "an open pull would bring the job back")
	}
	for _, j := range p.Store {
		require.Equal(t, inQueue, j.Msg.place)
		require.True(t, m.canStore(j.Msg))
		j.Msg.job, j.Msg.place = j, toStore
	}
	for _, j := range p.Nak {
		d := j.Msg
		require.Equal(t, inQueue, d.place)
		require.False(t, d.last, "a NAK of a last delivery loses it")
		require.False(t, m.canStore(d), "a NAK costs an attempt that the store would have kept")
		if m.control.AttemptsLimited && d.source != Rescue {
			require.True(t, m.stopped || d.source == Due && m.control.Standby, "an attempt is counted without a call")
		}
		d.job, d.place = j, toNak
	}
	if p.Renew == nil {
		return
	}
	require.Len(t, p.Renew, len(m.all)-len(m.at(gone)), "every job in hand is renewed")
	var lost []Job[*delivery]
	for _, j := range p.Renew {
		if mayLose && rapid.IntRange(0, 4).Draw(t, "lost") == 0 {
			if lost = append(lost, j); j.Msg.place == inQueue && !j.Msg.last {
				m.end(j.Msg)
			}
		}
	}
	m.s.Renewed(lost, m.now.Add(time.Second), m.now)
}

func (m *model) readControl(c Control) {
	m.control, m.controlAt, m.unreadable = c, m.now, false
	m.s.ControlRead(c, m.now)
}

func (m *model) settle(d *delivery) {
	m.s.Unfinished(d.job, m.now)
	m.end(d)
}

func (m *model) actions() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"arrive": m.arrive, "start": m.start, "start another": m.start,
		"tick": func(t *rapid.T) { m.tick(t, true) },
		"wait": func(t *rapid.T) {
			m.now = m.now.Add(rapid.SampledFrom([]time.Duration{1, ControlLife, time.Second}).Draw(t, "time"))
		},
		"settle": func(t *rapid.T) { m.settle(m.pick(t, inSlot, offSlot, toStore, toNak)) },
		"settle again": func(t *rapid.T) {
			if d := m.pick(t, gone); d.job.Msg != nil {
				m.s.Unfinished(d.job, m.now) // As a stuck handler does after the end.
			}
		},
		"leave the slot": func(t *rapid.T) {
			d := m.pick(t, inSlot)
			m.s.LeftSlot(d.job, m.now)
			d.place = offSlot
		},
		"not called": func(t *rapid.T) {
			d := m.pick(t, inSlot)
			m.s.NotCalled(d.job, rapid.Bool().Draw(t, "solo"), m.now)
			d.place, d.starts = inQueue, d.starts-1
		},
		"not stored": func(t *rapid.T) {
			d := m.pick(t, toStore)
			m.s.NotStored(d.job, m.now)
			d.place, d.refused = inQueue, true
		},
		"control": func(t *rapid.T) {
			c := Control{
				MaxAckPending: rapid.IntRange(-1, 3).Draw(t, "limit"), CanStore: rapid.Bool().Draw(t, "store"), AttemptsLimited: rapid.Bool().Draw(t, "limited"),
				Standby: rapid.IntRange(0, 2).Draw(t, "standby") == 0, Lease: 4 * time.Second,
			}
			if c.Displaced = c.Standby && rapid.Bool().Draw(t, "displaced"); rapid.IntRange(0, 3).Draw(t, "pause") == 0 {
				c.PausedUntil = m.now.Add(time.Second)
			}
			m.readControl(c)
		},
		"unreadable": func(*rapid.T) { m.unreadable = true; m.s.ControlUnreadable() },
		"prefetch":   func(t *rapid.T) { m.s.SetPrefetch(rapid.SampledFrom([]Source{Consumer, Due}).Draw(t, "source"), 8) },
		"":           m.check,
	}
}

func (m *model) stopActions() map[string]func(*rapid.T) {
	all := m.actions()
	all["stop"] = func(t *rapid.T) {
		switch {
		case !m.stopped:
			m.stopped = true
			m.s.Stop()
		case !m.pullsEnded:
			m.pullsEnded = true
			m.s.PullsEnded(m.now)
		case rapid.IntRange(0, 3).Draw(t, "abort") == 0:
			m.ended = true
			for _, j := range m.s.Abort() {
				m.end(j.Msg)
			}
			require.Len(t, m.at(gone), len(m.all))
		}
	}
	return all
}

func (m *model) check(t *rapid.T) {
	held := len(m.all) - len(m.at(gone))
	require.Equal(t, held, m.s.InHand())
	require.Len(t, m.at(inSlot), m.s.Running())
	require.Equal(t, m.pullsEnded && held == 0, m.s.Done())
	require.False(t, slices.ContainsFunc(m.all, func(d *delivery) bool { return d.starts > 1 || d.settlings > 1 }), "a delivery is run or settled twice")
	if held > 0 {
		require.Less(t, m.s.Deadline(m.now), clock.Never, "a lease is left alone")
	}
	if m.stopped {
		require.Zero(t, m.s.Wanted(Consumer, m.now))
	}
	if m.stopped || m.paused() || m.control.Standby {
		require.Zero(t, m.s.Wanted(Due, m.now))
		require.False(t, m.s.WantsRescue(m.now))
	}
	require.LessOrEqual(t, m.s.Wanted(Consumer, m.now), max(m.cfg.Slots, m.cfg.Prefetch, 8))
}

// finish plays a healthy consumer, and does only what the scheduler asks for. No job may be left.
func (m *model) finish(t *rapid.T) {
	if m.stopped && !m.pullsEnded {
		m.pullsEnded = true
		m.s.PullsEnded(m.now)
	}
	healthy := Control{CanStore: m.control.CanStore, Lease: 4 * time.Second}
	m.readControl(healthy)
	m.now = m.now.Add(2 * ControlLife)
	for range 2*len(m.all) + 1 {
		if m.s.Deadline(m.now) <= m.now {
			m.tick(t, false)
		}
		if m.s.NeedsControl(m.now) {
			m.readControl(healthy)
		}
		m.start(t)
		for _, d := range m.at(inSlot, offSlot, toStore, toNak) {
			m.settle(d)
		}
	}
	m.check(t)
	for _, d := range m.all {
		require.Equal(t, 1, d.settlings, "each delivery is settled once")
	}
	if !m.stopped {
		require.GreaterOrEqual(t, min(m.s.Wanted(Consumer, m.now), m.s.Wanted(Due, m.now)), m.cfg.Slots, "an idle worker pulls for every slot")
	}
}

// A failure prints the -rapid.seed that repeats it.
func TestAnyOrderOfEventsKeepsTheRules(t *testing.T) {
	for name, actions := range map[string]func(*model) map[string]func(*rapid.T){"at work": (*model).actions, "with a stop": (*model).stopActions} {
		t.Run(name, func(t *testing.T) {
			for range 10 { // The rarer rules need more than rapid's hundred runs.
				rapid.Check(t, func(t *rapid.T) {
					m := newModel(t)
					t.Repeat(m.actions())
					t.Repeat(actions(m))
					m.finish(t)
				})
			}
		})
	}
}
