package worker

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

// replaceTime is the shortest time in which we assume that a consumer can be deleted, created again and
// given messages. It is shorter for the retry stream's consumer, which workers recreate by themselves,
// than for the worker's own, which people do.
var replaceTime = [sched.Sources]time.Duration{sched.Consumer: 100 * time.Millisecond, sched.Due: 10 * time.Millisecond}

// feed is one source of work: the worker's consumer, the retry stream's consumer, rescued retries, or a shelf.
type feed struct {
	source sched.Source
	// store is nil for the worker's own consumer.
	store *retrystore.Store
	// shelf is nil unless the feed is a shelf. flow and info are nil for a shelf and for rescues.
	shelf *shelf
	flow  *receive.Flow
	info  *infoReader
	// firstAckSubject is the ack subject of the feed's first delivery, for checkAcks.
	firstAckSubject atomic.Pointer[string]

	// arrivals is describe's buffer. Only the goroutine that passes on the feed's deliveries uses it.
	arrivals []arrival

	// arrived counts all deliveries so far, and allowed is how many the flow may have asked for in all.
	// The dispatcher's lock guards them.
	arrived, allowed uint64
}

func (r *run) openFeed(source sched.Source, c *jetstream.Consumer, store *retrystore.Store) (*feed, error) {
	var o jetstream.PullOptions
	if source == sched.Consumer {
		o.Priority = r.cfg.Priority
	}
	receiver, err := c.Receiver(&o)
	if err != nil {
		return nil, err
	}
	flow := receive.NewFlow((*receive.Receiver)(receiver), replaceTime[source])
	r.flows.add(flow)
	return &feed{source: source, store: store, flow: flow, info: newInfoReader(r.requestCtx, c, flow)}, nil
}

// run passes deliveries to the dispatcher until ctx ends and the last has arrived. It
// returns an error if the flow fails first.
func (f *feed) run(ctx context.Context, d *dispatcher) error {
	defer context.AfterFunc(ctx, func() {
		// Without a retry stream, each further delivery would be NAKed, and so lose an attempt too.
		if errors.Is(context.Cause(ctx), errStopAsked) && d.canSetAside() {
			f.flow.RunOut()
		}
		f.flow.Stop()
	})()
	d.attach(f)
	defer d.detach(f)
	var batch []*receive.Delivery
	for {
		var err error
		if batch, err = f.flow.Take(batch[:0]); errors.Is(err, jetstream.ErrReceiverClosed) {
			return nil
		} else if err != nil {
			return err
		}
		if f.firstAckSubject.Load() == nil {
			f.firstAckSubject.Store(new(strings.Clone(batch[0].Reply())))
		}
		d.arrived(f, batch)
		clear(batch)
	}
}

// arrival is a delivery with all that the scheduler must know of it.
type arrival struct {
	work
	sched.Arrival
}

// describe prepares deliveries for the scheduler. Those whose records cannot be read are handed back and
// left out. The result is valid until the next call.
func (f *feed) describe(r *run, batch []*receive.Delivery) []arrival {
	checkAfter := time.Hour // A rescue has no lease.
	if f.flow != nil {
		checkAfter = f.flow.Limits().CheckInterval()
	}
	now, pending := r.clock.Now(), batch[len(batch)-1].Metadata().NumPending
	f.arrivals = f.arrivals[:0]
	for _, delivery := range batch {
		next := arrival{work{delivery: delivery, feed: f}, sched.Arrival{
			Source: f.source, Size: delivery.Size(), AtMaxDeliver: !delivery.ComesBack(), RenewBy: now.Add(checkAfter), Pending: pending,
		}}
		if r.identifiesOnArrival() && !r.addKey(&next) {
			continue
		}
		if f.source == sched.Consumer {
			next.Due = r.holdIfEarly(&next.work, now)
		}
		f.arrivals = append(f.arrivals, next)
	}
	return f.arrivals
}

// addKey fills in an arrival's key and ID. It reports false for a delivery that cannot be
// read, and hands that back.
func (r *run) addKey(to *arrival) bool {
	a := attempt{work: to.work}
	if err := r.findKey(r.requestCtx, &a); err != nil {
		r.handBackUnreadable(&a, err)
		return false
	}
	to.work, to.Keyless, to.Key, to.ID = a.work, r.isKeyless(&a), a.keyToken(), a.id()
	to.ConsumerSeq, to.Pending, to.Redelivered = a.metadata.ConsumerSeq, a.metadata.NumPending, a.deliveries > 1
	return true
}

// flowSet has the flows that may be holding acks back, for the flush at a stop. A flow can do so
// even after it is closed.
type flowSet struct {
	mu  sync.Mutex
	all []*receive.Flow
}

func (s *flowSet) add(flow *receive.Flow) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The first flow is the worker's own consumer's. The others are of the retry stream, and the acks of
	// one that has been replaced this many times are not worth waiting for.
	const kept = 8
	if len(s.all) > kept {
		s.all = slices.Delete(s.all, 1, 2)
	}
	s.all = append(s.all, flow)
}

// holdingAcks returns the flows that are holding acks back now.
func (s *flowSet) holdingAcks() []*receive.Flow {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.all), func(f *receive.Flow) bool { return !f.HoldsAcks() })
}
