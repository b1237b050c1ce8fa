package pull

import "github.com/reprise-go/reprise/internal/clock"

// A new leader sends a status to each pull that the old one has replicated. It knows nothing of a pull
// that came in the old leader's last moments, nor of the deliveries that were waiting for a quorum then.
// Two missed heartbeats would show that loss. The consumer's info shows it sooner, and unlike a
// shorter wait it cannot mistake a slow cluster for one that has lost the pulls.

// askLeaderAt returns when the server has been quiet for long enough to ask who leads.
func (m *Machine) askLeaderAt() clock.Instant {
	if m.cfg.Mode == Push || m.requested == 0 || !m.cfg.Limits.Replicated {
		return clock.Never
	}
	if at := m.lastHeard.Add(Grace); at > m.askedAt && m.awaitsHeldDeliveries() {
		return at
	}
	if heartbeat := m.open[len(m.open)-1].heartbeat; heartbeat > 0 {
		if at := m.lastHeard.Add(heartbeat + Grace); at > m.askedAt {
			return at
		}
	}
	return clock.Never
}

func (m *Machine) askIfQuiet(now clock.Instant) Outcome {
	if now < m.askLeaderAt() {
		return Outcome{}
	}
	m.askedAt = now
	return Outcome{AskLeader: true}
}

// LeaderSince takes a time that is no later than the election of the consumer's leader. The open pulls are
// given up if all were sent before it, and the server has been quiet for long enough that nothing is on its way.
func (m *Machine) LeaderSince(since, now clock.Instant) Outcome {
	lost := m.requested > 0 && now.Sub(m.lastHeard) >= Grace && m.open[len(m.open)-1].sentAt < since
	return Outcome{LeaderLost: lost, Fence: lost}
}
