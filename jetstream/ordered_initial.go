package jetstream

import (
	"context"
	"errors"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/receive"
)

// initialSilence is how long NextInitial waits for a message that it was promised
// before it asks whether that still exists.
const initialSilence = 100 * time.Millisecond

// InitialPending returns the server's count, at the start, of the messages to read. Fewer
// arrive if some are removed meanwhile, so see [OrderedConsumer.NextInitial].
func (o *OrderedConsumer) InitialPending() uint64 { return o.initialPending }

// NextInitial is Next until the reader has caught up with the stream for the first
// time, and returns nil, nil from then on. So it never waits for a publisher. What is
// published before that moment counts as initial, since it may have replaced a message
// that was: a reader that is slower than the publishers does not catch up.
func (o *OrderedConsumer) NextInitial(ctx context.Context) (*Msg, error) { return o.next(ctx, true) }

// caughtUp takes the consumer's word that it ran dry, unless the stream's leader holds
// an initial message that has yet to come.
//
// The server takes a replaced message off its count before it adds the replacement. So if a
// promised one has not come, the end moves to the stream's present one, and once more for
// what is replaced on the way there. Going on until nothing is replaced might never end.
func (o *OrderedConsumer) caughtUp(ctx context.Context) bool {
	const maxExtensions = 2
	for o.cursor.ranDry && o.reachedLeaderEnd(ctx) {
		if o.cursor.owed == 0 || o.extensions == maxExtensions {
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
	o.cursor.ranDry = false
	return false
}

// reachedLeaderEnd reports whether nothing is left to read up to leaderEnd.
func (o *OrderedConsumer) reachedLeaderEnd(ctx context.Context) bool {
	if o.cursor.last >= o.leaderEnd {
		return true
	}
	// The answer to a get can exceed max_payload, for which a leaf node drops its link. So in another
	// cluster the consumer is asked first, and a replica that lags gets a moment to deliver.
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
		// A user who may not get messages has only the consumer's word.
		if err == nil && m.Sequence <= o.leaderEnd || err != nil && (IsTransient(err) || ctx.Err() != nil) {
			return false
		}
	}
	return true
}

// receiveInitial returns nil, nil if a message is overdue.
func (o *OrderedConsumer) receiveInitial(ctx context.Context) (*Msg, error) {
	if o.receiver.flow().HasBuffered() {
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

	// If this fails, the receiver is about to find out why.
	info, err := o.consumerInfo(ctx)
	o.cursor.ranDry = err == nil && o.cursor.hasAll(info)
	o.cursor.silentSince = time.Time{}
	return nil, nil
}
