package receive

import "time"

const (
	// horizon is how much work a prefetch holds. It covers a round trip to a far
	// server, and keeps little from the other clients of the consumer.
	horizon = 250 * time.Millisecond
	// maxPrefetch is where a larger window stops paying.
	maxPrefetch = 8192

	// fastHandler is the time below which a round trip for each message would be most of
	// the work. So many of those as fastStreak, in a row, start a cautious prefetch.
	fastHandler = time.Millisecond
	fastStreak  = 64
)

// Prefetch sizes a window by the pace at which messages are handled. It starts at
// nothing, at most doubles with each window that is handled, and falls at once.
type Prefetch struct {
	// Cautious keeps the size at 0 unless messages take less than a millisecond each.
	Cautious bool

	streak int
	size   int
	each   time.Duration // A moving average of the time for one message.
}

// Size returns how many messages to keep requested or buffered.
func (p *Prefetch) Size() int { return p.size }

// Observe takes note that n messages were handled in the given time, waits left
// out. A lease above zero bounds the window to a tenth of it.
func (p *Prefetch) Observe(n int, busy, lease time.Duration) {
	if n <= 0 {
		return
	}
	each := max(busy/time.Duration(n), 1)
	switch {
	case !p.Cautious:
	case each >= fastHandler:
		*p = Prefetch{Cautious: true}
		return
	case p.streak < fastStreak:
		p.streak += n
		return
	}
	if each > p.each {
		p.each = each
	} else {
		p.each -= (p.each - each + 1) / 2
	}
	work := horizon
	if lease/10 > 0 {
		work = min(work, lease/10)
	}
	fits := int(min(work/p.each, maxPrefetch))
	p.size = min(fits, p.size+n)
}
