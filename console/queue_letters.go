package console

import (
	"context"
	"iter"

	"github.com/reprise-go/reprise/internal/survey"
	"github.com/reprise-go/reprise/jetstream/deadletter"
)

// letterQueue is the dead letters of a stream.
type letterQueue struct{ letters *deadletter.Queue }

func (c *console) openLetters(ctx context.Context, stream string) (queue, error) {
	ctx, cancel := c.withRequestTimeout(ctx)
	defer cancel()
	letters, err := survey.Queue(ctx, c.js, stream)
	switch {
	case err != nil:
		return nil, err
	case letters == nil:
		return noLetters{}, nil
	}
	return letterQueue{letters}, nil
}

func (q letterQueue) name() string { return q.letters.Name() }

func (q letterQueue) list(ctx context.Context, f filter, ids idRange) iter.Seq2[*message, error] {
	return converted(q.letters.List(ctx, letterFilter(f, ids)), fromLetter)
}

func (q letterQueue) get(ctx context.Context, id uint64) (*message, error) {
	letter, err := q.letters.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return fromLetter(letter), nil
}

func (q letterQueue) summarize(ctx context.Context, f filter, ids idRange) (causes []cause, _ error) {
	groups, err := q.letters.Summarize(ctx, letterFilter(f, ids))
	for _, g := range groups {
		causes = append(causes, cause{g.Cause, g.Count, g.First, g.Last, g.Consumers, g.SampleID})
	}
	return causes, err
}

func (q letterQueue) apply(ctx context.Context, o *changeSpec, f filter, ids idRange, done func(uint64)) (err error) {
	if o.Action == ActionDelete {
		_, err = q.letters.PurgeEach(ctx, letterFilter(f, ids), done)
		return err
	}
	_, err = q.letters.Replay(ctx, letterFilter(f, ids), &deadletter.ReplayOptions{
		Rate: float64(o.Rate), Republish: o.Action == ActionRepublish, OnReplayed: done,
	})
	return err
}

func letterFilter(f filter, ids idRange) *deadletter.Filter {
	return &deadletter.Filter{
		Consumer: f.Consumer, Subject: f.Subject, ErrorContains: f.Error, Cause: f.Cause, StreamSeq: f.Seq,
		Since: f.From, Until: f.Until, MinID: ids.first, MaxID: ids.last,
	}
}

func fromLetter(l *deadletter.Letter) *message {
	return &message{
		ID: l.ID, StreamSeq: l.StreamSeq, Subject: l.Subject, Consumer: l.Consumer, Error: l.Error,
		Published: l.Published, Stored: l.Stored, FirstFailed: l.FirstFailed, LastFailed: l.LastFailed,
		Attempts: l.Attempts, Replays: l.Replays, History: l.History, Header: l.Header, Data: l.Data,
	}
}

// noLetters stands for the queue of a stream that has none yet.
type noLetters struct{}

func (noLetters) name() string { return "" }

func (noLetters) list(context.Context, filter, idRange) iter.Seq2[*message, error] {
	return func(func(*message, error) bool) {}
}

func (noLetters) get(context.Context, uint64) (*message, error) {
	return nil, deadletter.ErrLetterNotFound
}

func (noLetters) summarize(context.Context, filter, idRange) ([]cause, error) { return nil, nil }

func (noLetters) apply(context.Context, *changeSpec, filter, idRange, func(uint64)) error { return nil }
