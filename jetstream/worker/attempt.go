package worker

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
)

// attempt is the work on one job, from its start to its fate.
type attempt struct {
	work
	// view is what the handler sees: the delivery itself, or the original that it holds.
	view *jetstream.Msg
	// record is nil unless the delivery is from the retry stream.
	record *envelope.Record
	// deliveries counts those of the delivery's own consumer.
	deliveries uint64
	// marker is the store that may hold a crash marker of this message, or nil.
	marker *retrystore.Store

	// ctx is the context that the hooks have made. Only its values are to be trusted.
	ctx    context.Context
	result Result
	// These are set if the attempt has failed.
	failedAt time.Time
	// body is the payload as it was before any hook or handler could change it.
	body    []byte
	failure failure
}

// identify finds out which attempt at which message a delivery is.
func (a *attempt) identify(ctx context.Context) error {
	a.view = (*jetstream.Msg)(a.delivery)
	metadata := a.view.Metadata()
	a.deliveries = metadata.NumDelivered
	if store := a.feed.store; store != nil {
		record, err := store.Load(ctx, a.view.Data())
		if err != nil {
			return err
		}
		metadata = record.Metadata(metadata)
		a.record, a.view = record, a.view.With(record.Content(), metadata)
		a.result.Attempt = Attempt{Replays: record.Replays, Unparked: true}
	}
	a.result.Attempt.N = count(metadata.NumDelivered)
	return nil
}

func (a *attempt) origin() envelope.Origin { return envelope.OriginOf(a.view.Metadata()) }

// history returns the message with what is known of its earlier attempts.
func (a *attempt) history(body []byte) *envelope.Record {
	r := &envelope.Record{Subject: a.view.Subject(), Header: a.view.Header(), Origin: a.origin()}
	if a.record != nil {
		*r = *a.record
	}
	r.Data, r.Parts, r.Attempts = body, nil, a.result.Attempt.N-1
	return r
}

// failed returns the message with the history that includes this attempt.
func (a *attempt) failed() *envelope.Record {
	r := a.history(a.body)
	if r.Attempts == 0 { // Otherwise it stays unknown if an earlier attempt has left no record.
		r.FirstFailed = a.failedAt
	}
	r.Attempts, r.LastFailed, r.Error = a.result.Attempt.N, a.failedAt, a.result.Err.Error()
	return r
}

// born is when the message's age began, on the server's clock.
func (a *attempt) born() time.Time {
	if a.record != nil && !a.record.Replayed.IsZero() {
		return a.record.Replayed
	}
	return a.view.Metadata().Timestamp
}

// count makes an int of a delivery count, on 32 bits too.
func count(deliveries uint64) int { return int(min(max(deliveries, 1), 1<<31-1)) }
