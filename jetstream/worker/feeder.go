package worker

import (
	"context"
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/jetstream"
)

const (
	// fastHandler is the time below which a round trip for each free slot would be
	// most of the work, and proof is how many such handlers in a row start a prefetch.
	fastHandler = time.Millisecond
	proof       = 64
	// maxSpare is as much of that prefetch as is moved to the pool in one batch.
	maxSpare = 128
)

// feeder moves messages from one consumer to the pool, as slots fall free.
type feeder struct {
	consumer *jetstream.Consumer
	receiver *jetstream.Receiver
	// unparks says that the consumer is that of the retry stream.
	unparks bool
	pace    *pace // nil if the prefetch does not adapt.
	offers  chan int
}

func newFeeder(c *jetstream.Consumer, o *jetstream.PullOptions) (*feeder, error) {
	receiver, err := c.Receiver(o)
	if err != nil {
		return nil, err
	}
	return &feeder{consumer: c, receiver: receiver, offers: make(chan int, 1)}, nil
}

// feed returns when ctx ends or the receiver fails.
func (f *feeder) feed(ctx context.Context, p *pool) error {
	defer f.stop(p)
	var batch []*jetstream.Msg
	for {
		free, err := p.awaitRoom(ctx, f)
		if err != nil {
			return err
		}
		room := free + f.adapt(p)
		batch = slices.Grow(batch[:0], room)[:room]
		n, err := f.receiver.NextBatch(ctx, batch)
		if err != nil {
			return err
		}
		p.put(f, batch[:n], free)
		clear(batch[:n])
	}
}

// stop ends pulling and hands back what has not started, but for last deliveries.
func (f *feeder) stop(p *pool) {
	var lastChance []*jetstream.Msg
	for _, m := range f.receiver.StopPulling() {
		if !(job{msg: m, from: f}).handBack() {
			lastChance = append(lastChance, m)
		}
	}
	p.handBack(func(j job) bool { return j.from == f })
	p.put(f, lastChance, len(lastChance))
}

// adapt sets the prefetch by the pace of the handlers, and returns how many spare messages to take.
func (f *feeder) adapt(p *pool) int {
	if f.pace == nil {
		return 0
	}
	size := f.pace.observe(p.takeTally(), f.consumer.CachedInfo().Config.Lease(1))
	f.receiver.SetPrefetch(size)
	return min(size, maxSpare)
}

// pace sizes the prefetch of a worker that was given none.
type pace struct {
	streak   int
	prefetch receive.Prefetch
}

func (p *pace) observe(t tally, lease time.Duration) (size int) {
	switch {
	case t.count == 0:
	case t.time/time.Duration(t.count) >= fastHandler:
		*p = pace{}
	case p.streak < proof:
		p.streak += t.count
	default:
		p.prefetch.Observe(t.count, t.time, lease)
	}
	return p.prefetch.Size()
}
