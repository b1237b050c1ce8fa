package console

import (
	"context"
	"fmt"
	"iter"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/retries"
)

// retryQueue is the retries of a consumer.
type retryQueue struct{ retries *retries.Queue }

func (c *console) openConsumer(ctx context.Context, p place) (*jetstream.Consumer, error) {
	consumer, err := c.js.Consumer(ctx, p.Stream, p.Consumer)
	if err != nil {
		return nil, fmt.Errorf("%q on %q: %w", p.Consumer, p.Stream, err)
	}
	return consumer, nil
}

func (c *console) openRetries(ctx context.Context, p place) (retryQueue, error) {
	ctx, cancel := c.withRequestTimeout(ctx)
	defer cancel()
	consumer, err := c.openConsumer(ctx, p)
	if err != nil {
		return retryQueue{}, err
	}
	q, err := retries.Open(ctx, consumer)
	return retryQueue{q}, err
}

func (q retryQueue) name() string { return q.retries.Name() }

func (q retryQueue) list(ctx context.Context, f filter, ids idRange) iter.Seq2[*message, error] {
	return converted(q.retries.List(ctx, retryFilter(f, ids)), fromRetry)
}

func (q retryQueue) get(ctx context.Context, id uint64) (*message, error) {
	retry, err := q.retries.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return fromRetry(retry), nil
}

func (q retryQueue) summarize(ctx context.Context, f filter, ids idRange) (causes []cause, _ error) {
	groups, err := q.retries.Summarize(ctx, retryFilter(f, ids))
	for _, g := range groups {
		causes = append(causes, cause{Cause: g.Cause, Count: g.Count, First: g.First, Last: g.Last, SampleID: g.SampleID})
	}
	return causes, err
}

func (q retryQueue) apply(ctx context.Context, o *changeSpec, f filter, ids idRange, done func(uint64)) error {
	each := q.retries.RunNowEach
	if o.Action == ActionCancel {
		each = q.retries.CancelEach
	}
	_, err := each(ctx, retryFilter(f, ids), done)
	return err
}

func retryFilter(f filter, ids idRange) *retries.Filter {
	return &retries.Filter{
		Subject: f.Subject, Key: f.Key, ErrorContains: f.Error, Cause: f.Cause, State: f.State, StreamSeq: f.Seq,
		DueFrom: f.From, DueBefore: f.Until, MinID: ids.first, MaxID: ids.last,
	}
}

func fromRetry(r *retries.Retry) *message {
	return &message{
		ID: r.ID, StreamSeq: r.StreamSeq, Subject: r.Subject, Consumer: r.Consumer, Error: r.Error,
		Published: r.Published, Stored: r.Stored, FirstFailed: r.FirstFailed, LastFailed: r.LastFailed,
		Attempts: r.Attempts, Replays: r.Replays, History: r.History, Header: r.Header, Data: r.Data,
		State: r.State, Due: r.Due, Key: r.Key, Snoozes: r.Snoozes,
	}
}
