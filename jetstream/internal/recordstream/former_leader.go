package recordstream

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/reprise-go/reprise/jetstream"
)

// markLife outlasts the time for which a leader that is cut off goes on answering. A mark must not last
// for ever, since a stream that is restored from a backup goes back to a lower sequence.
const markLife = time.Minute

// writeMark is the highest sequence that the stream has lately confirmed to one handle.
//
// A leader that is cut off from its peers answers reads until it learns of its successor. When the
// partition heals, both answer for a moment, and the first answer counts.
type writeMark struct {
	mu       sync.Mutex
	sequence uint64
	at       time.Time
}

func (m *writeMark) note(sequence uint64, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if sequence > m.sequence || now.Sub(m.at) >= markLife {
		m.sequence, m.at = sequence, now
	}
}

// recent returns the sequence that the answer to a request which is sent now must have reached.
func (m *writeMark) recent(now time.Time) uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now.Sub(m.at) >= markLife {
		return 0
	}
	return m.sequence
}

// checkReached fails if the info of a replicated stream comes from a replica that lacks a sequence.
func checkReached(info *jetstream.StreamInfo, sequence uint64) error {
	if info.Config.Replicas > 1 && info.State.LastSeq < sequence {
		return formerLeaderError(info.Config.Name)
	}
	return nil
}

// ConfirmGone fails unless the stream's present leader has no message on a subject. Call it after a
// get has found none, since a former leader may have answered that.
func (s *Stream) ConfirmGone(ctx context.Context, subject string) error {
	n, _, err := s.Subjects(ctx, subject, true)
	if n > 0 && err == nil {
		return formerLeaderError(s.Name())
	}
	return err
}

func formerLeaderError(stream string) error {
	return fmt.Errorf("a former leader of the stream %s has answered: %w", stream, jetstream.ErrUnavailable)
}

// MayBeDeposed reports whether the leader that has answered, of a stream or a consumer, has lost
// touch with its quorum. Another may have been elected meanwhile. c is nil outside a cluster.
func MayBeDeposed(c *jetstream.ClusterInfo) bool {
	const inTouch = 2 * time.Second // Replicas answer a heartbeat each second, and an election takes four.
	if c == nil {
		return false
	}
	votes := 1
	for _, replica := range c.Replicas {
		if !replica.Offline && replica.Active < inTouch {
			votes++
		}
	}
	return 2*votes <= 1+len(c.Replicas)
}
