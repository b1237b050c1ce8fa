package pull

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-go/reprise/internal/clock"
)

// world drives a machine against a model server, as a session does against a real one.
type world struct {
	t       *rapid.T
	now     clock.Instant
	server  modelServer
	machine Machine
	cfg     Config
	limit   int
	buffer  []int
	fencing bool
	// late says that a frame has spent time on the link, after which a pull may be given up too soon.
	late bool
}

const largestModelMessage = 100

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func drawLimits(t *rapid.T) Limits {
	return Limits{
		Batch: oneOf(t, "max batch", 0, 0, 1, 9), Bytes: oneOf(t, "max request bytes", 0, 0, largestModelMessage, 250),
		Expiry: oneOf(t, "max expiry", 0, 0, 300*time.Millisecond), Waiting: oneOf(t, "max waiting", 512, 512, 1),
	}
}

func newWorld(t *rapid.T, mode Mode) *world {
	w := &world{t: t, now: began, limit: oneOf(t, "limit", 1, 2, 5, 20, 40)}
	w.server.limits = drawLimits(t)
	w.cfg = Config{Mode: mode, Claim: new(Budget).NewClaim(nil), Limits: w.server.limits, MaxBytes: oneOf(t, "max bytes", 0, 0, largestModelMessage, 333)}
	if mode == Once {
		w.cfg.Until = began.Add(oneOf(t, "max wait", 1, time.Second, 40*time.Second))
		w.cfg.Eager, w.cfg.NoWait = rapid.Bool().Draw(t, "eager"), oneOf(t, "no wait", false, false, true)
	} else {
		w.cfg.Expiry, w.cfg.Heartbeat = oneOf(t, "expiry", 0, time.Second), oneOf(t, "heartbeat", 0, 300*time.Millisecond)
	}
	w.machine.Start(&w.cfg, w.now)
	w.machine.SetLimit(w.limit)
	w.pump()
	return w
}

func (w *world) pump() {
	if w.fencing = w.fencing && len(w.server.outbound) > 0; w.fencing {
		return
	}
	for r := (Request{}); w.machine.Next(w.now, &r); {
		w.server.inbound = append(w.server.inbound, r)
	}
	w.cfg.Claim.Hold(w.machine.Reserved())
}

func (w *world) act(o Outcome) {
	require.NoError(w.t, o.Fatal)
	if o.Fence {
		w.server.inbound, w.server.pulls, w.fencing = nil, nil, true
		w.machine.Reset(w.now)
	}
	w.pump()
}

func (w *world) receive() {
	f := w.server.outbound[0]
	w.server.outbound = w.server.outbound[1:]
	if f.status != "" {
		w.act(w.machine.Status(f.id, "", f.status, w.now))
		return
	}
	w.buffer = append(w.buffer, f.size)
	w.machine.Arrived(f.size, "", w.now)
	w.pump()
}

func (w *world) take() {
	w.machine.Taken(w.buffer[0])
	w.buffer = w.buffer[1:]
	w.pump()
}

func (w *world) publish(t *rapid.T) {
	size := oneOf(t, "size", 1, 50, largestModelMessage)
	w.server.stored = append(w.server.stored, slices.Repeat([]int{size}, rapid.IntRange(1, 30).Draw(t, "n"))...)
}

// settle runs the link and the server until both are idle, without the passing of time.
func (w *world) settle() {
	s := &w.server
	for steps := 0; ; steps++ {
		require.Less(w.t, steps, 10_000, "pulls and statuses chase each other")
		switch s.sweep(w.now); {
		case len(s.outbound) > 0:
			w.receive()
		case len(s.inbound) > 0:
			s.read(w.now)
		case !s.deliver():
			return
		}
		w.check()
	}
}

// advance moves the time to the next thing that either side waits for.
func (w *world) advance() {
	next := min(w.machine.Deadline(w.now), w.server.nextSweep())
	if next == clock.Never {
		return
	}
	w.late = w.late || len(w.server.inbound)+len(w.server.outbound) > 0
	w.now = max(w.now, next)
	w.server.sweep(w.now)
	w.act(w.machine.Tick(w.now))
	require.Greater(w.t, w.machine.Deadline(w.now), w.now, "the alarm would spin")
}

func (w *world) check() {
	m := &w.machine
	if !w.late {
		require.LessOrEqual(w.t, w.server.owed()+len(w.buffer), w.limit)
	}
	if m.Requested() > 0 {
		require.LessOrEqual(w.t, m.Requested()+len(w.buffer), w.limit)
	}
	if w.cfg.MaxBytes > 0 {
		require.LessOrEqual(w.t, m.BufferedBytes(), w.cfg.MaxBytes)
	}
	if !m.Finished() && !w.fencing && w.cfg.Claim.least == 0 && (len(w.buffer) == 0 || w.cfg.Mode == Once) {
		require.NotEqual(w.t, clock.Never, m.Deadline(w.now), "stuck without a deadline")
	}
}

// disturb lets anything happen, in any order.
func (w *world) disturb() {
	s := &w.server
	upTo := func(step func() bool) func(*rapid.T) {
		return func(t *rapid.T) {
			for n := rapid.IntRange(1, 20).Draw(t, "times"); n > 0 && step(); n-- {
				w.check()
			}
		}
	}
	while := func(possible func() bool, step func()) func(*rapid.T) {
		return upTo(func() bool {
			ok := possible()
			if ok {
				step()
			}
			return ok
		})
	}
	w.t.Repeat(map[string]func(*rapid.T){
		"":                func(*rapid.T) { w.check() },
		"publish":         w.publish,
		"server reads":    while(func() bool { return len(s.inbound) > 0 }, func() { s.read(w.now) }),
		"server delivers": upTo(s.deliver),
		"client receives": while(func() bool { return len(s.outbound) > 0 }, w.receive),
		"client takes":    while(func() bool { return len(w.buffer) > 0 && w.cfg.Mode != Once }, w.take),
		"settle":          func(*rapid.T) { w.settle() },
		"time passes": func(t *rapid.T) {
			if oneOf(t, "link keeps up", true, true, true, false) {
				w.settle()
			}
			w.advance()
		},
		"fault": func(t *rapid.T) {
			switch oneOf(t, "kind", "new leader", "no leader", "lost pull", "lost link", "new limits") {
			case "new leader":
				s.changeLeader()
				s.leaderless = false
			case "no leader":
				s.changeLeader()
				s.leaderless = true
			case "lost pull":
				s.pulls = s.pulls[min(1, len(s.pulls)):]
			case "lost link":
				s.outbound = nil
				w.act(Outcome{Fence: true})
			case "new limits":
				s.limits = drawLimits(t)
			}
		},
	})
}

func TestContinuousPullsKeepTheirLimitAndRecover(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, Continuous)
		w.disturb()

		w.server.leaderless = false
		w.server.stored = append(w.server.stored, 1, largestModelMessage)
		for healed := w.now; len(w.server.stored) > 0; {
			require.Less(t, w.now.Sub(healed), time.Minute, "delivery does not resume")
			if w.settle(); len(w.buffer) > 0 {
				w.take()
			} else {
				w.advance()
			}
		}
	})
}

func TestContinuousPullsNeedNoTimeoutWhileNothingFails(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, Continuous)
		for range 3 {
			w.publish(t)
		}
		for w.settle(); len(w.buffer) > 0; w.settle() {
			w.take()
		}
		require.Empty(t, w.server.stored, "the machine waits for a pull that has ended")
	})
}

func TestFetchAlwaysEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, Once)
		w.disturb()

		silent := rapid.Bool().Draw(t, "the server falls silent")
		latest := max(w.now, w.cfg.Until).Add(time.Millisecond + Grace)
		for !w.machine.Finished() {
			if silent {
				w.server = modelServer{}
				w.pump()
			} else {
				w.settle()
			}
			if !w.machine.Finished() {
				w.advance()
			}
			require.LessOrEqual(t, w.now, latest)
		}
		if !w.cfg.Eager && !w.cfg.NoWait && w.cfg.MaxBytes == 0 && len(w.buffer) < w.limit {
			require.GreaterOrEqual(t, w.now, w.cfg.Until, "it ended early")
		}
	})
}
