package receive

import "time"

const (
	// prefetchWork is how much work, in handling time, is prefetched. It covers a round trip to a distant
	// server, and withholds few messages from the consumer's other clients.
	prefetchWork = 250 * time.Millisecond
	// maxPrefetch is the size above which a larger window gains nothing.
	maxPrefetch = 8192

	// A Cautious prefetch starts only after fastStreak messages in a row that each took less than
	// fastHandler. Below that time, a round trip for each message would be most of the work.
	fastHandler = time.Millisecond
	fastStreak  = 64
)

// Prefetch chooses how many messages to keep requested or buffered (the window), by how fast messages
// are handled. The window starts at 0. It at most doubles with each window of messages that is handled,
// and shrinks at once when handling slows down.
type Prefetch struct {
	// Cautious keeps the size at 0 unless messages take less than a millisecond each.
	Cautious bool

	streak int
	size   int
	each   time.Duration // A moving average of the time for one message.
}

// Size returns how many messages to keep requested or buffered.
func (p *Prefetch) Size() int { return p.size }

// Observe records that handling n messages took the time busy, which excludes waiting for messages. If
// lease is above zero, the window holds at most a tenth of the lease in work.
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
	work := prefetchWork
	if lease/10 > 0 {
		work = min(work, lease/10)
	}
	fits := int(min(work/p.each, maxPrefetch))
	p.size = min(fits, p.size+n)
}
