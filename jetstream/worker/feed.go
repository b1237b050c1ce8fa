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

// replaceTime is how quickly we take it that a consumer can be deleted, made anew and given
// messages. Workers do that to a retry stream by themselves, and people to a source.
var replaceTime = [sched.Sources]time.Duration{sched.Consumer: 100 * time.Millisecond, sched.Due: 10 * time.Millisecond}

// feed is one source of work: the worker's consumer, that of the retry stream, rescues, or a shelf.
type feed struct {
	source sched.Source
	// store is nil for the worker's own consumer.
	store *retrystore.Store
	// shelf is nil unless it is one. flow and info are nil for that, and for rescues.
	shelf *shelf
	flow  *receive.Flow
	info  *infoReader
	// firstAckSubject is that of the first delivery.
	firstAckSubject atomic.Pointer[string]

	// arrivals is the buffer of whoever passes the feed's deliveries on.
	arrivals []arrival

	// The dispatcher's lock guards these totals.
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
	return &feed{source: source, store: store, flow: flow, info: newInfoReader(r.settling, c, flow)}, nil
}

// run passes deliveries to the dispatcher until ctx ends and the last has arrived. It
// returns an error if the flow fails first.
func (f *feed) run(ctx context.Context, d *dispatcher) error {
	defer context.AfterFunc(ctx, f.flow.Stop)()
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

// describe leaves out the deliveries whose key cannot be read, and hands those back.
func (f *feed) describe(r *run, batch []*receive.Delivery) []arrival {
	checkAfter := time.Hour // Nothing leases a rescue.
	if f.flow != nil {
		checkAfter = f.flow.Limits().CheckInterval()
	}
	now, pending := r.clock.Now(), batch[len(batch)-1].Metadata().NumPending
	f.arrivals = f.arrivals[:0]
	for _, delivery := range batch {
		next := arrival{work{delivery: delivery, feed: f}, sched.Arrival{
			Source: f.source, Size: delivery.Size(), Last: !delivery.ComesBack(), RenewBy: now.Add(checkAfter), Pending: pending,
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

// addKey reports false for a delivery that cannot be read.
func (r *run) addKey(to *arrival) bool {
	a := attempt{work: to.work}
	if err := r.findKey(r.settling, &a); err != nil {
		r.keepUnread(&a, err)
		return false
	}
	to.work, to.Keyless, to.Key, to.ID = a.work, r.isKeyless(&a), a.keyToken(), a.id()
	to.Delivery, to.Pending, to.Again = a.metadata.ConsumerSeq, a.metadata.NumPending, a.deliveries > 1
	return true
}

// flowSet has the flows that may hold acks back: the open ones, and those that were closed with some.
type flowSet struct {
	mu  sync.Mutex
	all []*receive.Flow
}

func (s *flowSet) add(flow *receive.Flow) {
	s.mu.Lock()
	defer s.mu.Unlock()
	const kept = 8 // Of a retry stream that has been opened so often since, no ack is worth waiting for.
	if len(s.all) > kept {
		s.all = slices.Delete(s.all, 1, 2)
	}
	s.all = append(s.all, flow)
}

// holdingAcks returns those that do.
func (s *flowSet) holdingAcks() []*receive.Flow {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.all), func(f *receive.Flow) bool { return !f.HoldsAcks() })
}
