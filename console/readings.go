package console

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/console/internal/cache"
)

// readings holds the caches through which pages read from NATS. Pages read in no other way, so
// concurrent pages share each read.
type readings struct {
	census    *cache.Cache[struct{}, *census]
	dead      *cache.Cache[string, deadCounts]
	checkups  *cache.Cache[place, checkup]
	consumers *cache.Cache[place, *consumerState]
	heldKeys  *cache.Cache[place, heldKeys]
	dueTimes  *cache.Cache[place, *dueTimes]
	pages     *cache.Cache[pageQuery, *listPage]
	summaries *cache.Cache[search, summary]
	counts    *cache.Cache[selection, *count]
	messages  *cache.Cache[messageRef, *messageDetail]

	// These limit concurrent reads: scanning those of a whole queue, and paging those of one page
	// of rows, which must not wait behind scans. A read acquires one only after its queue has
	// answered, so that an offline stream holds up no other.
	scanning, paging semaphore
}

func (c *console) newReadings() readings {
	const moment, keys = 2 * time.Second, 64
	// Longest is short for reads that are usually quick. If one was slow, a stream may have been
	// offline, and may be back soon.
	quick := cache.Policy{Fresh: moment, Longest: 10 * time.Second, Keys: keys}
	scan := cache.Policy{Fresh: moment, Longest: 2 * time.Minute, Keys: keys}
	// An exact result must stay fresh for longer than a browser without the script waits before it
	// reloads the page.
	exact := cache.Policy{Fresh: 2 * moment, Exact: true, Keys: keys / 4}
	return readings{
		census:    cache.New(c.lifetime, c.spawn, quick, c.takeCensus),
		dead:      cache.New(c.lifetime, c.spawn, cache.Policy{Fresh: moment / 2, Longest: scan.Longest, Keys: 4096}, c.countDead),
		checkups:  cache.New(c.lifetime, c.spawn, cache.Policy{Fresh: 30 * time.Second, Longest: time.Minute, Keys: keys}, c.examine),
		consumers: cache.New(c.lifetime, c.spawn, quick, c.readConsumer),
		heldKeys:  cache.New(c.lifetime, c.spawn, quick, c.readHeldKeys),
		dueTimes:  cache.New(c.lifetime, c.spawn, scan, c.readDueTimes),
		pages:     cache.New(c.lifetime, c.spawn, cache.Policy{Fresh: moment, Longest: 30 * time.Second, Keys: keys}, c.readPage),
		summaries: cache.New(c.lifetime, c.spawn, scan, c.summarize),
		counts:    cache.New(c.lifetime, c.spawn, exact, c.countSelection),
		messages:  cache.New(c.lifetime, c.spawn, exact, c.readMessage),
		scanning:  make(semaphore, 3),
		paging:    make(semaphore, 4),
	}
}

// expire drops the cached results that a change has made stale, so that the next pages show its
// effect. Those of other streams are kept.
func (r *readings) expire(o *changeSpec) {
	changed := func(p place) bool { return p.Stream == o.place.Stream }
	if r.heldKeys.Expire(changed); o.Key != "" {
		return
	}
	r.dead.Expire(func(stream string) bool { return stream == o.place.Stream })
	r.census.Expire(func(struct{}) bool { return true })
	r.consumers.Expire(changed)
	r.dueTimes.Expire(changed)
	r.pages.Expire(func(q pageQuery) bool { return changed(q.place) })
	r.summaries.Expire(func(s search) bool { return changed(s.place) })
	r.counts.Expire(func(s selection) bool { return changed(s.place) })
	r.messages.Expire(func(m messageRef) bool { return changed(m.place) })
}

// withRequestTimeout gives a few small requests together the timeout of one. The library on its own
// would wait several times as long for a leader.
func (c *console) withRequestTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, c.js.Timeout())
}

// semaphore limits how many operations run at once.
type semaphore chan struct{}

func (s semaphore) take(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s semaphore) free() { <-s }
