package pull

import (
	"cmp"
	"slices"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/wire"
)

// Outcome is what the machine's driver must do about a status or the passing of time.
type Outcome struct {
	// Fatal ends the run.
	Fatal error
	// Trouble is a fault that the machine tries to recover from. The consumer may have been deleted,
	// which the driver can find out only by reading its info.
	Trouble error
	// LeaderLost says that the consumer's leader has stepped down, or does not answer.
	LeaderLost bool
	// Served says that the consumer has answered normally, which ends any trouble. The status for a
	// pull that is used up does not count: a leader without a quorum sends that status too, while it
	// holds back the messages.
	Served bool
	// Fence says that it is unknown which pulls are still open. The driver must unsubscribe from the
	// inbox, wait until nothing more can arrive on it, and call Reset.
	Fence bool
	// AskLeader says that the open pulls may have been lost with a leader. The driver should read
	// the consumer's info, and call [Machine.LeaderSince].
	AskLeader bool
	// FlowControl is a subject to publish to once the buffered messages are taken.
	FlowControl string
	// Delivered is how many deliveries a heartbeat says that the consumer has made.
	Delivered uint64
}

// Status handles a status message. id is the pull id at the end of its subject, reply its reply subject
// and header its header block.
func (m *Machine) Status(id uint64, reply, header string, now clock.Instant) Outcome {
	s := parseStatus(header)
	meaning := s.meaning()
	switch {
	case meaning == deleted:
		return Outcome{Fatal: ErrConsumerDeleted}
	case m.cfg.Mode != Push && (id < m.firstID || id > m.lastID):
		return Outcome{}
	case meaning == alive:
		m.lastHeard, m.failures = now, 0
		stalled, _ := wire.Field(header, "Nats-Consumer-Stalled")
		count, _ := wire.Field(header, "Nats-Last-Consumer")
		delivered, _ := wire.ParseUint(count)
		return Outcome{Served: true, FlowControl: cmp.Or(reply, stalled), Delivered: delivered}
	case m.cfg.Mode == Push:
		return Outcome{}
	}

	// Every other status ends its pull. A status without the counts of what is pending is for a pull
	// that was refused outright, or for the only pull that was open.
	var ended openPull
	i := slices.IndexFunc(m.open, func(p openPull) bool { return p.id == id })
	if i >= 0 {
		ended = m.open[i]
	}
	undelivered, counted := s.number("Nats-Pending-Messages")
	unusedBytes, _ := s.number("Nats-Pending-Bytes")
	if !counted {
		undelivered, unusedBytes = ended.batch, ended.bytes
	}
	others := len(m.open) > 1 || i < 0 && len(m.open) > 0
	switch {
	case id <= m.forgottenID:
	case counted && (meaning == completed || meaning == outOfBytes):
		m.closeAhead(i, undelivered, unusedBytes)
	default:
		m.close(i, undelivered, unusedBytes)
	}
	o := m.react(meaning, s, &ended, now)
	o.Fence = meaning == leaderGone && others // They may have reached either leader.
	return o
}

func (m *Machine) react(meaning meaning, s status, ended *openPull, now clock.Instant) Outcome {
	once := m.cfg.Mode == Once
	switch meaning {
	case completed:
		return Outcome{}
	case expired:
		m.expired(s, ended, now)
	case exhausted:
		if once && (m.cfg.NoWait || m.buffered > 0) {
			m.finished = true
		} else {
			m.backOff(now)
		}
	case outOfBytes:
		return m.outOfBytes(s, ended)
	case overLimit:
		if before := m.cfg.Limits; !s.tighten(&m.cfg.Limits) {
			return Outcome{Fatal: s.rejection()}
		} else if m.cfg.Limits == before {
			m.backOff(now)
		}
	case unpinned:
		m.pinID = ""
		m.backOff(now)
	case tooManyPulls:
		if once {
			return Outcome{Fatal: ErrMaxWaiting}
		}
		m.backOff(now)
		return Outcome{Trouble: ErrMaxWaiting}
	case leaderless:
		m.backOff(now)
		return Outcome{Trouble: ErrNoLeader, LeaderLost: true}
	case leaderGone:
		m.backOff(now)
		return Outcome{LeaderLost: true}
	case pushBased:
		return Outcome{Fatal: ErrPushConsumer}
	case rejected, alive, deleted:
		return Outcome{Fatal: s.rejection()}
	}
	return Outcome{Served: true}
}

func (m *Machine) expired(s status, ended *openPull, now clock.Instant) {
	m.failures, m.oversize = 0, false
	left, counted := s.number("Nats-Pending-Messages")
	if ended.briefEnd != 0 && (!counted || left >= ended.batch) {
		m.lag = min(max(now.Sub(ended.briefEnd), 0), longestLag) // The message that it was for may still be there.
	} else if m.cfg.Mode == Once {
		m.finished = m.finished || ended.last || m.cfg.NoWait || m.cfg.Eager && m.buffered > 0
	}
}

func (m *Machine) outOfBytes(s status, ended *openPull) Outcome {
	left, _ := s.number("Nats-Pending-Bytes")
	untouched := ended.bytes > 0 && left >= ended.bytes
	switch {
	case !ended.usersLimit:
		m.needsBrief, m.oversize = true, untouched && ended.brief
	case m.cfg.Mode == Once && m.buffered > 0:
		m.finished = m.requested == 0
	case untouched && ended.bytes >= atMost(m.cfg.MaxBytes, m.cfg.Limits.Bytes):
		return Outcome{Fatal: ErrExceedsMaxBytes}
	default:
		m.oversize = untouched
	}
	return Outcome{}
}

// Tick handles the deadlines that have passed by now. It may be called at any moment.
func (m *Machine) Tick(now clock.Instant) Outcome {
	if m.finished {
		return Outcome{}
	}
	// Close old pulls whose final status never came, so that they do not count against the limit for ever.
	for len(m.open) > 1 && m.open[0].deadline <= now {
		m.close(0, 0, 0)
	}
	silent := now >= m.silenceEnd()
	if m.cfg.Mode == Once && now >= m.cfg.Until && (m.requested == 0 || silent) {
		m.finished = true
	}
	if !silent {
		return m.askIfQuiet(now)
	}
	m.lastHeard = now
	if m.cfg.Mode == Push {
		return Outcome{Trouble: ErrNoHeartbeat, LeaderLost: true}
	}
	m.backOff(now)
	return Outcome{Trouble: ErrNoHeartbeat, LeaderLost: true, Fence: true}
}

// silenceEnd returns the instant by which the server must be heard from, or else the pulls count as lost.
func (m *Machine) silenceEnd() clock.Instant {
	interval, end := m.cfg.Heartbeat, clock.Never
	if m.cfg.Mode != Push {
		if m.requested == 0 {
			return clock.Never
		}
		newest := &m.open[len(m.open)-1]
		// As long as deliveries keep coming, the pull's final status may just be queued behind them.
		interval, end = newest.heartbeat, max(newest.deadline, m.lastHeard.Add(Grace))
	}
	if interval > 0 {
		end = min(end, m.lastHeard.Add(interval).Add(interval).Add(Grace))
	}
	return end
}

// Deadline returns when Tick, and then Next, must be called if nothing happens before.
func (m *Machine) Deadline(now clock.Instant) clock.Instant {
	if m.finished {
		return clock.Never
	}
	at := min(m.silenceEnd(), m.askLeaderAt())
	if m.notBefore > now {
		at = min(at, m.notBefore)
	}
	if len(m.open) > 1 {
		at = min(at, m.open[0].deadline)
	}
	if m.cfg.Mode == Once && m.requested == 0 {
		at = min(at, m.cfg.Until)
	}
	return at
}
