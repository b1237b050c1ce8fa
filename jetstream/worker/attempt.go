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

// attempt is the state of one job from its start until it is settled.
type attempt struct {
	work
	// view is the message that the handler sees: the delivery itself, or the original that was
	// stored in the retry stream.
	view     *jetstream.Msg
	metadata msg.Metadata
	route    *route
	// intent is nil unless the worker holds back the acks that the handler sends. ownAck is the final
	// ack that it has collected, or nil.
	intent *receive.Intent
	ownAck *receive.FinalAck
	// record is the message as the retry stream held it, or nil if it is not from there. earlier has what is known
	// of the earlier calls. That is record too, unless the message has been kept in memory since.
	record, earlier *envelope.Record
	// deliveries is the delivery count in the consumer that made this delivery, which may be the retry stream's.
	deliveries uint64
	// marker is the store that may hold a crash marker of this message, or nil.
	marker *retrystore.Store

	// ctx is the context that the hooks have returned. The worker uses only its values, since a
	// hook may have cancelled it.
	ctx    context.Context
	result Result
	end    jobEnd
	// failedAt, body and failure are set if the message may need another call.
	failedAt time.Time
	// body is the payload as it was before any hook or handler could change it.
	body    []byte
	failure failure

	// These are for a message in a batch. rerun says that the message runs again at once, and loses no
	// attempt. ackSent, unless it is nil, is called as soon as the message's confirmed ack or its purge
	// has been sent, without waiting for the answer.
	rerun   bool
	ackSent func()
}

// isSettled reports whether the handler has sent a final ack.
func (a *attempt) isSettled() bool { return a.ownAck != nil || a.delivery.Acked() }

// isDone reports whether the handler wants no other call for the message.
func (a *attempt) isDone() bool {
	if a.ownAck != nil {
		return a.ownAck.Kind != ack.Nak
	}
	return a.result.Err == nil
}

// identify finds the original message of a job and the number of this attempt, loading the record from
// the retry stream if need be. A second call does nothing.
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
	a.result.Attempt.N, a.result.Attempt.Unparked, a.result.Attempt.Key = clampCount(a.metadata.NumDelivered), a.record != nil, a.key
	return nil
}

// holdAcks redirects the acks that the handler and the hooks send to a.intent. The worker carries
// the final one out later.
func (a *attempt) holdAcks() {
	content := msg.Msg{Subject: a.view.Subject(), Header: a.view.Header(), Data: a.view.Data()}
	view, intent := a.delivery.WithIntent(&content, a.metadata)
	a.view, a.intent = (*jetstream.Msg)(view), intent
}

// sealAcks takes the handler's own final ack from the intent, and refuses later ones.
func (a *attempt) sealAcks() {
	if a.intent != nil {
		a.ownAck = a.intent.Seal()
	}
}

func (a *attempt) origin() envelope.Origin { return envelope.OriginOf(a.metadata) }

// baseRecord returns the message as a record with the given payload, and with what a.earlier knows
// of the earlier attempts.
func (a *attempt) baseRecord(body []byte) *envelope.Record {
	r := &envelope.Record{Subject: a.view.Subject(), Header: a.view.Header(), Origin: a.origin()}
	if a.earlier != nil {
		*r = *a.earlier
	}
	r.Data, r.Parts, r.Attempts = body, nil, a.result.Attempt.N-1
	return r
}

// born returns when the message's age began, on the server's clock.
func (a *attempt) born() time.Time {
	if a.earlier != nil {
		return a.earlier.Born()
	}
	return a.metadata.Timestamp
}

// clampCount converts a delivery count to an int of at least 1, without overflow on 32-bit platforms.
func clampCount(deliveries uint64) int { return int(min(max(deliveries, 1), 1<<31-1)) }
