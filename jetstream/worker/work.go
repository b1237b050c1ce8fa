package worker

import (
	"context"
	"strconv"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

// work is a message that the worker holds, with the feed that brought it. It is the scheduler's Job.Msg.
type work struct {
	// delivery is only a placeholder, which takes no acks, if the message is from a shelf.
	delivery *receive.Delivery
	feed     *feed
	// shelved is nil unless the message is from a shelf, which is then feed.shelf.
	shelved *retrystore.Shelved
	// kept is nil unless the message has waited in memory, since its last call or for its NotBefore.
	kept *keptMessage

	// hasKey says that the Key function has returned key.
	key    string
	hasKey bool
	// keyPanic is set if the Key function has panicked.
	keyPanic *PanicError
}

type job = sched.Job[work]

// keptMessage is a message that waits in memory until due, with a history that is not stored in any stream.
type keptMessage struct {
	*envelope.Record
	due clock.Instant
}

// isNew reports whether the handler has never been called for the message, so that it waits for its NotBefore.
func (k *keptMessage) isNew() bool { return k.Attempts+k.Snoozes == 0 }

// lapsed reports whether another worker may have the message by now.
func (w *work) lapsed() bool {
	if w.shelved != nil {
		return !w.feed.shelf.isHeld()
	}
	return w.delivery.Lapsed()
}

// comesBack reports whether the message returns if the worker lets go of it unfinished.
func (w *work) comesBack() bool { return w.shelved != nil || w.delivery.ComesBack() }

// identifiesOnArrival reports whether the scheduler must know a delivery's key, its place in an order, or that it has no route.
func (r *run) identifiesOnArrival() bool {
	return r.cfg.setsAside() || r.routes != nil && r.keys.InUse()
}

// findKey identifies a message, and finds its route and its key.
func (r *run) findKey(ctx context.Context, a *attempt) error {
	a.ctx = ctx
	if err := a.identify(ctx); err != nil {
		return err
	}
	a.route = r.routeOf(a.view.Subject())
	r.callKey(a)
	return nil
}

// isKeyless reports whether a message is exempt from the keys' limits, because it has no route and so no handler.
func (w *Worker) isKeyless(a *attempt) bool { return w.lacksRoute(a) && !w.cfg.PerKey.Ordered }

// callKey calls the Key function, whose panic will be the message's failure.
func (w *Worker) callKey(a *attempt) {
	if w.cfg.Key == nil || w.isKeyless(a) {
		return
	}
	defer func() {
		if value := recover(); value != nil {
			a.keyPanic = w.panicked(a, value)
		}
	}()
	a.key = w.cfg.Key(a.view)
	a.hasKey = true
}

// keyLabel names the message's key to operators, or is empty if it has none.
func (w *work) keyLabel() string {
	if !w.hasKey {
		return ""
	}
	return envelope.KeyLabel(w.key)
}

// keyToken returns the name of the message's key in the scheduler and on a shelf. If the Key function
// has panicked, the message gets a key of its own.
func (a *attempt) keyToken() string {
	if a.keyPanic != nil {
		return "~" + strconv.FormatUint(a.metadata.StreamSeq, 10)
	}
	return envelope.KeyToken(a.key)
}

func (a *attempt) id() sched.ID {
	return sched.ID{Sequence: a.metadata.StreamSeq, Born: a.born().UnixNano()}
}
