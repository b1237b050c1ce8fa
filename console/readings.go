package console

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/console/internal/cache"
)

// readings is what pages know of NATS. They read through these caches alone, so that they share each read.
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

	// A read takes one of these once its queue has answered, so that a stream that is offline holds up no other.
	// scanning is for a whole queue, and paging for the rows of a page, which must not wait behind those.
	scanning, paging slots
}

func (c *console) newReadings() readings {
	const moment, keys = 2 * time.Second, 64
	// Where a read that is usually quick has been slow, a stream may have been offline, and may be back soon.
	quick := cache.Policy{Fresh: moment, Longest: 10 * time.Second, Keys: keys}
	scan := cache.Policy{Fresh: moment, Longest: 2 * time.Minute, Keys: keys}
	// An exact result must outlast the wait of a page that reloads itself without the script.
	exact := cache.Policy{Fresh: 2 * moment, Exact: true, Keys: keys / 4}
	return readings{
		census:    cache.New(c.life, c.spawn, quick, c.takeCensus),
		dead:      cache.New(c.life, c.spawn, cache.Policy{Fresh: moment / 2, Longest: scan.Longest, Keys: 4096}, c.countDead),
		checkups:  cache.New(c.life, c.spawn, cache.Policy{Fresh: 30 * time.Second, Longest: time.Minute, Keys: keys}, c.examine),
		consumers: cache.New(c.life, c.spawn, quick, c.readConsumer),
		heldKeys:  cache.New(c.life, c.spawn, quick, c.readHeldKeys),
		dueTimes:  cache.New(c.life, c.spawn, scan, c.readDueTimes),
		pages:     cache.New(c.life, c.spawn, cache.Policy{Fresh: moment, Longest: 30 * time.Second, Keys: keys}, c.readPage),
		summaries: cache.New(c.life, c.spawn, scan, c.summarize),
		counts:    cache.New(c.life, c.spawn, exact, c.countSelection),
		messages:  cache.New(c.life, c.spawn, exact, c.readMessage),
		scanning:  make(slots, 3),
		paging:    make(slots, 4),
	}
}

// expire has the next pages show what an order has done, and leaves the reads of other streams alone.
func (r *readings) expire(o *order) {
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

// promptly bounds a few small requests by the time of one. The library would wait several times as long for a leader.
func (c *console) promptly(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, c.js.Timeout())
}

// slots bounds how many of something go on at once.
type slots chan struct{}

func (s slots) take(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s slots) free() { <-s }
