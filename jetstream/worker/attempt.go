package worker

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/msg"
)

// attempt is the work on one job, from its start to its fate.
type attempt struct {
	work
	// view is what the handler sees: the delivery itself, or the original that it holds.
	view     *jetstream.Msg
	metadata msg.Metadata
	route    *route
	// intent takes the handler's own acks, unless it is nil. asked is the final one of those, or nil.
	intent *receive.Intent
	asked  *receive.FinalAck
	// record is nil unless the message is from the retry stream. earlier has all that is known
	// of its earlier calls: the record, unless it has been kept in memory since.
	record, earlier *envelope.Record
	// deliveries counts those of the delivery's own consumer.
	deliveries uint64
	// marker is the store that may hold a crash marker of this message, or nil.
	marker *retrystore.Store

	// ctx is the context that the hooks have made. Only its values are to be trusted.
	ctx    context.Context
	result Result
	end    ending
	// These are set if the message needs another call.
	failedAt time.Time
	// body is the payload as it was before any hook or handler could change it.
	body    []byte
	failure failure

	// These are for a message in a batch. again says that it runs again at once, and loses no
	// attempt. ackSent, unless it is nil, is called when its confirmed ack or its purge is on its way.
	again   bool
	ackSent func()
}

// isSettled reports whether the handler has sent a final ack.
func (a *attempt) isSettled() bool { return a.asked != nil || a.delivery.Acked() }

// isDone reports whether the handler wants no other call for the message.
func (a *attempt) isDone() bool {
	if a.asked != nil {
		return a.asked.Kind != ack.Nak
	}
	return a.result.Err == nil
}

// identify finds out which attempt at which message a job is, unless that is known.
func (a *attempt) identify(ctx context.Context) (err error) {
	if a.result.Attempt.N > 0 {
		return nil
	}
	a.view = (*jetstream.Msg)(a.delivery)
	a.metadata = a.view.Metadata()
	switch a.deliveries = max(a.metadata.NumDelivered, 1); {
	case a.shelved != nil:
		a.record, a.metadata.NumDelivered = a.shelved.Record, 1
	case a.feed.store != nil:
		if a.record, err = a.feed.store.Load(ctx, a.view.Data()); err != nil {
			return err
		}
	}
	if a.earlier = a.record; a.kept != nil {
		a.earlier, a.metadata.NumDelivered = a.kept.Record, 1
	}
	if a.earlier != nil {
		a.metadata = a.earlier.Metadata(a.metadata)
		a.view, a.result.Attempt.Replays = a.view.With(a.earlier.Content(), a.metadata), a.earlier.Replays
	}
	a.result.Attempt.N, a.result.Attempt.Unparked, a.result.Attempt.Key = count(a.metadata.NumDelivered), a.record != nil, a.key
	return nil
}

// holdAcks has the acks of the handler and the hooks go to the attempt's intent.
func (a *attempt) holdAcks() {
	content := msg.Msg{Subject: a.view.Subject(), Header: a.view.Header(), Data: a.view.Data()}
	view, intent := a.delivery.WithIntent(&content, a.metadata)
	a.view, a.intent = (*jetstream.Msg)(view), intent
}

// sealAcks takes the handler's own final ack from the intent, and refuses later ones.
func (a *attempt) sealAcks() {
	if a.intent != nil {
		a.asked = a.intent.Seal()
	}
}

func (a *attempt) origin() envelope.Origin { return envelope.OriginOf(a.metadata) }

// history returns the message with what its record knows of its earlier attempts.
func (a *attempt) history(body []byte) *envelope.Record {
	r := &envelope.Record{Subject: a.view.Subject(), Header: a.view.Header(), Origin: a.origin()}
	if a.earlier != nil {
		*r = *a.earlier
	}
	r.Data, r.Parts, r.Attempts = body, nil, a.result.Attempt.N-1
	return r
}

// born is when the message's age began, on the server's clock.
func (a *attempt) born() time.Time {
	if a.earlier != nil {
		return a.earlier.Born()
	}
	return a.metadata.Timestamp
}

// count makes an int of a delivery count, on 32 bits too.
func count(deliveries uint64) int { return int(min(max(deliveries, 1), 1<<31-1)) }
