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

// work is a message in the worker's hands, with the feed that brought it.
type work struct {
	// delivery takes no acks if the message is from a shelf.
	delivery *receive.Delivery
	feed     *feed
	// shelved is nil unless the message is from a shelf, which is then its feed's.
	shelved *retrystore.Shelved
	// kept is nil unless the message has waited in memory since its last call, or for its first.
	kept *keptMessage

	key string
	// keyPanic is set if the Key function has panicked.
	keyPanic *PanicError
}

type job = sched.Job[work]

// keptMessage is a message with a history that no stream has.
type keptMessage struct {
	*envelope.Record
	due clock.Instant
	// isNew says that it waits for its NotBefore, and has never been called.
	isNew bool
}

// lapsed reports whether another worker may have the message by now.
func (w *work) lapsed() bool {
	if w.shelved != nil {
		return !w.feed.shelf.isHeld()
	}
	return w.delivery.Lapsed()
}

// comesBack reports whether the message returns if the worker lets go of it unfinished.
func (w *work) comesBack() bool { return w.shelved != nil || w.delivery.ComesBack() }

// findKey identifies a message and calls the Key function, whose panic will be the message's failure.
func (r *run) findKey(ctx context.Context, a *attempt) error {
	a.ctx = ctx
	if err := a.identify(ctx); err != nil || r.cfg.Key == nil {
		return err
	}
	defer func() {
		if value := recover(); value != nil {
			a.keyPanic = r.panicked(a, value)
		}
	}()
	a.key = r.cfg.Key(a.view)
	return nil
}

// keyToken names the message's lane, and its key on a shelf. A message whose key is unknown has a lane to itself.
func (a *attempt) keyToken() string {
	if a.keyPanic != nil {
		return "~" + strconv.FormatUint(a.metadata.StreamSeq, 10)
	}
	return envelope.KeyToken(a.key)
}

func (a *attempt) id() sched.ID {
	return sched.ID{Sequence: a.metadata.StreamSeq, Born: a.born().UnixNano()}
}
