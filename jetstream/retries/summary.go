package retries

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/jetstream/internal/bulk"
	"github.com/reprise-go/reprise/jetstream/internal/cause"
)

// Group describes the retries whose last errors have the same cause.
type Group struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Cause is the error text with its variable parts masked, as in [deadletter.Group], or "(no
	// error)" for retries that have none. Use it as [Filter.Cause] to select the group.
	Cause string
	Count int
	// First and Last are when the oldest and the newest retry were stored.
	First, Last time.Time
	// SampleID is the ID of the newest retry, and SampleError the start of its error.
	SampleID    uint64
	SampleError string
}

// Summarize groups the retries that match f by the cause of their last error, largest group first.
// It leaves out retries that cannot be read, and then returns both the groups and an error.
//
// If there are more than 10,000 causes, the rarest are merged into a last group, "(other causes)",
// which no filter selects. The counts of the other groups may then be too low.
func (q *Queue) Summarize(ctx context.Context, f *Filter) ([]Group, error) {
	var run bulk.Run
	var tally cause.Tally
	q.each(ctx, f, &run, func(r scanned) { tally.Add(r.Sequence, r.errorText(), r.Origin.Consumer, r.Stored) })
	_, err := run.Wait()
	if run.Failed() {
		return nil, err
	}
	var groups []Group
	for _, g := range tally.Groups() {
		groups = append(groups, Group{Cause: g.Cause, Count: g.Count, First: g.First, Last: g.Last, SampleID: g.SampleID, SampleError: g.SampleError})
	}
	return groups, err
}
