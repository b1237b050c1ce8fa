package retries

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/jetstream/internal/bulk"
	"github.com/reprise-go/reprise/jetstream/internal/cause"
)

// Group is the retries whose errors have one cause.
type Group struct {
	// Cause is their error with its variable parts masked, as for dead letters, or "(no error)"
	// for those that have had none. [Filter.Cause] selects the group.
	Cause string
	Count int
	// First and Last are when the oldest and the newest retry were stored.
	First, Last time.Time
	// SampleID is the ID of the newest retry, and SampleError the start of its error.
	SampleID    uint64
	SampleError string
}

// Summarize groups the retries that match f by the cause of their last error, largest group first.
// Retries that cannot be read are left out, and reported in an error that comes with the groups.
//
// Beyond 10,000 causes the rarest are put together in a last group, "(other causes)", which no
// filter selects. The count of another group may then be too low.
func (q *Queue) Summarize(ctx context.Context, f *Filter) ([]Group, error) {
	var run bulk.Run
	var tally cause.Tally
	q.each(ctx, f, &run, func(r found) { tally.Add(r.Sequence, r.errorText(), r.Origin.Consumer, r.Stored) })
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
