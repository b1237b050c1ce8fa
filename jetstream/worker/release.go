package worker

import (
	"context"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
)

// release lets go of the message for good, with an Ack or a Term.
func (r *run) release(a *attempt, kind ack.Kind) error {
	err := r.sendRelease(a, kind)
	if err == nil {
		a.end.how = finished
		r.dropNote(a)
	}
	return err
}

func (r *run) sendRelease(a *attempt, kind ack.Kind) error {
	var reason string
	if a.asked != nil {
		reason = a.asked.Reason
	} else if kind == ack.Term {
		reason = a.result.Err.Error()
	}
	switch d, hasParts := a.delivery, a.record != nil && a.record.Parts != nil; {
	case kind == ack.Term && a.lapsed():
		return ack.ErrLeaseLost
	case a.shelved != nil:
		return r.unshelve(a)
	case hasParts || r.keys.Ordered:
		// The parts may go, and the next message of the key may start, only when no delivery can follow.
		err := r.insist(a, func(ctx context.Context) error { return d.ConfirmInTurn(ctx, kind, reason, a.ackSent) })
		if err == nil && hasParts {
			_ = a.feed.store.RemoveParts(r.settling, a.record) // The sweeper finds what this leaves.
		}
		return err
	case kind == ack.Term:
		return d.Term(reason)
	default:
		return d.Send(ack.Ack, 0)
	}
}

func (r *run) unshelve(a *attempt) error {
	shelf := a.feed.shelf
	if a.ackSent != nil {
		a.ackSent() // A purge is about to be sent, and a batch must not wait for each answer in turn.
	}
	err := r.insist(a, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, lookupTime) // A leader that steps down can swallow a request.
		defer cancel()
		wasThere, err := shelf.store.Unshelve(ctx, a.shelved)
		if !wasThere {
			r.spent.add(a.shelved.Sequence)
		}
		return err
	})
	if err == nil {
		shelf.messages.Add(-1)
	} else {
		r.reportShelves("keeps a message that is finished, which will be handled again", err)
	}
	return err
}

// insist repeats a request through an outage, for as long as the message is this worker's.
func (r *run) insist(a *attempt, request func(context.Context) error) error {
	for {
		err := request(r.settling)
		if !jetstream.IsTransient(err) || a.lapsed() || wait.Sleep(r.settling, renewAgain) != nil {
			return err
		}
	}
}
