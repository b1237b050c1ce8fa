package worker

import (
	"time"

	"github.com/reprise-go/reprise/internal/receive"
)

// prefetchSizer sizes the prefetch of one source by the time that its handlers take.
type prefetchSizer struct {
	window receive.Prefetch
	count  int
	busy   time.Duration
}

// observe takes the time of one call, and returns a new size after each sample of calls. A single call
// says little, since the runtime can delay it.
func (p *prefetchSizer) observe(took time.Duration, flow *receive.Flow) (size int, changed bool) {
	const sample, sampleTime = 32, 32 * time.Millisecond
	p.count++
	if p.busy += took; p.count < sample && p.busy < sampleTime {
		return 0, false
	}
	p.window.Cautious = true
	p.window.Observe(p.count, p.busy, flow.Limits().ShortestLease())
	p.count, p.busy = 0, 0
	return p.window.Size(), true
}
