package recordstream

import (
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
		return fmt.Errorf("a former leader of the stream %s has answered: %w", info.Config.Name, jetstream.ErrUnavailable)
	}
	return nil
}
