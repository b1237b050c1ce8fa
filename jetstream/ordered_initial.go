package jetstream

import (
	"context"
	"errors"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/receive"
)

// initialSilence is how long NextInitial waits for a pending message before it asks the server whether
// any is still pending.
const initialSilence = 100 * time.Millisecond

// InitialPending returns how many messages were pending when the consumer started, by the server's
// count. Fewer arrive if some are removed meanwhile, so use [OrderedConsumer.NextInitial] to find the
// end of the initial messages.
func (o *OrderedConsumer) InitialPending() uint64 { return o.initialPending }

// NextInitial is like Next until the reader has caught up with the stream for the first time. From then
// on it returns nil, nil, so it never waits for a publisher.
//
// A message that is published before the reader has caught up counts as initial too, since it may have
// replaced an initial message. So a reader that is slower than the publishers never catches up.
func (o *OrderedConsumer) NextInitial(ctx context.Context) (*Msg, error) { return o.next(ctx, true) }

// caughtUp reports whether all initial messages have been read. That is so when the server's consumer
// has had nothing pending, and the stream's leader holds no unread message up to leaderEnd.
//
// When a message is replaced, the server takes the old one off its pending count before it adds the new
// one, so the count can be 0 too early. Therefore, if a message that was pending at the start has not
// arrived, leaderEnd moves to the stream's current end. It moves once more for what is replaced in the
// meantime, and no further, since messages may be replaced for ever.
func (o *OrderedConsumer) caughtUp(ctx context.Context) bool {
	const maxExtensions = 2
	for o.cursor.sawNonePending && o.reachedLeaderEnd(ctx) {
		if o.cursor.outstanding == 0 || o.extensions == maxExtensions {
			return true
		}
		asking, cancel := context.WithTimeout(ctx, receive.LookupTimeout)
		stream, err := o.client.Stream(asking, o.stream)
		cancel()
		if err != nil {
			break
		}
		o.leaderEnd = stream.CachedInfo().State.LastSeq
		o.extensions++
	}
	o.cursor.sawNonePending = false
	return false
}

// reachedLeaderEnd reports whether nothing is left to read up to leaderEnd.
func (o *OrderedConsumer) reachedLeaderEnd(ctx context.Context) bool {
	if o.cursor.last >= o.leaderEnd {
		return true
	}
	// Avoid a get if the stream is in another cluster: its answer can exceed max_payload, which makes a
	// leaf node drop its link. Ask the consumer first, and give a replica that lags a moment to deliver.
	if o.otherCluster {
		switch info, err := o.consumerInfo(ctx); {
		case errors.Is(err, reprise.ErrPermission), errors.Is(err, reprise.ErrNoResponders): // The request is not allowed, or not imported.
		case err != nil, !o.cursor.hasAll(info):
			return false
		case info.Delivered.Stream >= o.leaderEnd:
			o.leaderEnd = 0
			return true
		case !o.waitedForReplica:
			o.waitedForReplica = true
			return false
		}
	}
	if !o.leaderHasNothingMore(ctx) {
		return false
	}
	o.leaderEnd = 0
	return true
}

func (o *OrderedConsumer) consumerInfo(ctx context.Context) (*ConsumerInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, receive.LookupTimeout)
	defer cancel()
	return o.consumer.Info(ctx)
}

// leaderHasNothingMore asks the stream's leader for a message between the cursor and leaderEnd.
func (o *OrderedConsumer) leaderHasNothingMore(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, receive.LookupTimeout)
	defer cancel()
	for _, filter := range orEverything(o.cfg.FilterSubjects) {
		m, err := o.client.getFromLeader(ctx, o.stream, getRequest{Seq: o.cursor.last + 1, Next: filter})
		// Any other error, such as a missing permission to get messages, leaves the consumer's pending
		// count to decide.
		if err == nil && m.Sequence <= o.leaderEnd || err != nil && (IsTransient(err) || ctx.Err() != nil) {
			return false
		}
	}
	return true
}

// receiveInitial returns nil, nil if a message is overdue.
func (o *OrderedConsumer) receiveInitial(ctx context.Context) (*Msg, error) {
	if o.receiver.inner().HasBuffered() {
		return o.receiver.Next(ctx)
	}
	// The silence is counted across calls, whose contexts may each be shorter.
	if o.cursor.silentSince.IsZero() {
		o.cursor.silentSince = time.Now()
	}
	brief, cancel := context.WithDeadline(ctx, o.cursor.silentSince.Add(initialSilence))
	defer cancel()
	m, err := o.receiver.Next(brief)
	if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
		return m, err
	}

	// An error is ignored here, since the receiver is about to report its cause.
	info, err := o.consumerInfo(ctx)
	o.cursor.sawNonePending = err == nil && o.cursor.hasAll(info)
	o.cursor.silentSince = time.Time{}
	return nil, nil
}
