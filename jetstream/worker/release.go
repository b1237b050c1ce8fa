package worker

import (
	"context"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
)

// release lets go of the message for good, with an Ack or a Term. A message from a shelf is
// removed from there instead.
func (r *run) release(a *attempt, kind ack.Kind) error {
	err := r.sendRelease(a, kind)
	if err == nil {
		a.end.how = endFinished
		r.dropNote(a)
	}
	return err
}

func (r *run) sendRelease(a *attempt, kind ack.Kind) error {
	var reason string
	if a.ownAck != nil {
		reason = a.ownAck.Reason
	} else if kind == ack.Term {
		reason = a.result.Err.Error()
	}
	switch d, hasParts := a.delivery, a.record != nil && a.record.Parts != nil; {
	case kind == ack.Term && a.lapsed():
		return ack.ErrLeaseLost
	case a.shelved != nil:
		return r.unshelve(a)
	case hasParts || r.keys.Ordered:
		// Wait for the server to confirm the ack. Only when no redelivery can follow may the record's
		// parts be removed, or the key's next message start.
		err := r.retryTransient(a, func(ctx context.Context) error { return d.ConfirmInTurn(ctx, kind, reason, a.ackSent) })
		if err == nil && hasParts {
			_ = a.feed.store.RemoveParts(r.requestCtx, a.record) // The sweeper finds what this leaves.
		}
		return err
	case kind == ack.Term:
		return d.Term(reason)
	default:
		return d.Send(ack.Ack, 0)
	}
}

// unshelve removes a finished message from its shelf.
func (r *run) unshelve(a *attempt) error {
	shelf := a.feed.shelf
	if a.ackSent != nil {
		a.ackSent() // The purge is about to be sent. A batch must not wait for each answer in turn.
	}
	err := r.retryTransient(a, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, lookupTime) // A leader that steps down can leave a request unanswered.
		defer cancel()
		wasThere, err := shelf.store.Unshelve(ctx, a.shelved)
		if !wasThere {
			r.handled.add(a.shelved.Sequence)
		}
		return err
	})
	if err == nil {
		shelf.messages.Add(-1)
	} else {
		r.reportRetryStream("could not remove a finished message, so it will be handled again", err)
	}
	return err
}

// retryTransient repeats a request after each transient error, for as long as the message is this worker's.
func (r *run) retryTransient(a *attempt, request func(context.Context) error) error {
	for {
		err := request(r.requestCtx)
		if !jetstream.IsTransient(err) || a.lapsed() || wait.Sleep(r.requestCtx, renewAgain) != nil {
			return err
		}
	}
}
