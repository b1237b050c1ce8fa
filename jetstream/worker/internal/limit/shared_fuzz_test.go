package limit

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/clock"
)

// Other workers have written the stored state, perhaps under other limits.
func FuzzAGrantRespectsWhatTheStoredStateGivesToOthers(f *testing.F) {
	for _, stored := range []string{
		`{}`,
		`{"workers":[{"id":"other","held":4,"want":9,"until_ns":200},{"id":"gone","held":9,"until_ns":100}],"next_ns":150}`,
		`{"workers":[{"id":"own","held":1,"until_ns":200},{"id":"other","probe":true,"until_ns":200}],"failures":5,"open_until_ns":50}`,
	} {
		f.Add([]byte(stored), uint8(4), uint8(1), uint8(9), uint8(2), true)
	}
	f.Fuzz(func(t *testing.T, stored []byte, concurrency, running, waiting, starts uint8, reserved bool) {
		const now, own = clock.Instant(100), "own"
		var s Shared
		impossible := func(w Worker) bool { return w.Held < 0 || w.Held > 1<<20 }
		if json.Unmarshal(stored, &s) != nil || slices.ContainsFunc(s.Workers, impossible) {
			return
		}
		liveOthers := func() (others []Worker) {
			for _, w := range s.Workers {
				if w.ID != own && w.Until > now {
					others = append(others, w)
				}
			}
			return others
		}
		others, next, breaker := liveOthers(), s.Next, s.Breaker
		rules := Rules{Concurrency: int(concurrency) + 1, Interval: time.Millisecond, Burst: 1, Failures: 5}
		free, probed := rules.Concurrency, false
		for _, w := range others {
			free, probed = free-w.Held, probed || w.Probe
		}

		request := Request{Running: int(running), Keep: int(running), Waiting: int(waiting), Starts: int(starts), Reserved: reserved}
		g := s.Apply(&rules, own, &request, time.Second, now)
		require.Equal(t, others, liveOthers())
		require.Equal(t, breaker, s.Breaker)
		require.LessOrEqual(t, g.Usable, max(free, 0))
		require.GreaterOrEqual(t, g.Held, request.Keep)
		require.False(t, g.MayProbe && (probed || breaker.OpenUntil > now))
		if g.Starts > 0 {
			require.LessOrEqual(t, g.Starts, request.Starts)
			require.GreaterOrEqual(t, g.From, max(next, now))
			require.True(t, !breaker.IsOpen() || g.MayProbe && g.Starts == 1)
		}
	})
}
