package worker

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

// replaceTime is how quickly we take it that a consumer can be deleted, made anew and given
// messages. Workers do that to a retry stream by themselves, and people to a source.
var replaceTime = [sched.Sources]time.Duration{sched.Consumer: 100 * time.Millisecond, sched.Due: 10 * time.Millisecond}

// feed is one source of work: the worker's consumer, that of the retry stream, or rescues.
type feed struct {
	source sched.Source
	// store is nil for the worker's own consumer.
	store *retrystore.Store
	// flow and info are nil for rescues.
	flow *receive.Flow
	info *infoReader
	// firstAckSubject is that of the first delivery.
	firstAckSubject atomic.Pointer[string]

	// The dispatcher's lock guards these totals.
	arrived, allowed uint64
}

// work is a delivery with the feed that brought it.
type work struct {
	delivery *receive.Delivery
	feed     *feed
}

type job = sched.Job[work]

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

// mayBeReplaced reports whether an ack of d could reach another consumer of the same name.
func (f *feed) mayBeReplaced(d *receive.Delivery, now clock.Instant) bool {
	return f.flow != nil && f.flow.MayBeReplaced(max(d.Arrived(), f.info.answeredAt()), now)
}

// confirmIdentity reports whether the consumer that delivered d is still the one of its name.
// The server applies an ack to whatever message has its sequence, so in doubt none is sent.
func (f *feed) confirmIdentity(ctx context.Context, d *receive.Delivery, now clock.Instant) bool {
	const pause = 50 * time.Millisecond
	if !f.mayBeReplaced(d, now) {
		return true
	}
	for {
		// An info of another consumer makes the handle refuse the acks of earlier deliveries.
		err := f.info.read(ctx)
		if err == nil {
			return true
		}
		if startup.IsNotFound(err) || errors.Is(err, reprise.ErrClosed) || d.Lapsed() || wait.Sleep(ctx, pause) != nil {
			return false
		}
	}
}
