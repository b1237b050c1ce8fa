package deadletter

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/jetstream/internal/bulk"
	"github.com/reprise-go/reprise/jetstream/internal/cause"
)

// Group describes the letters whose last errors have the same cause.
type Group struct {
	// Cause is the error text on one line, with a * for each part that varies: numbers, ids,
	// addresses, times, durations and quoted values. Status and error codes are kept. Use it as
	// [Filter.Cause] to select the group.
	Cause string
	Count int
	// First and Last are when the oldest and the newest letter were stored.
	First, Last time.Time
	// Consumers has the names of the consumers that failed, sorted.
	Consumers []string
	// SampleID is the ID of the newest letter, and SampleError the start of its error.
	SampleID    uint64
	SampleError string
}

// Summarize groups the letters that match f by the cause of their last error, largest group first.
// It leaves out letters that cannot be read, and then returns both the groups and an error.
//
// If there are more than 10,000 causes, the rarest are merged into a last group, "(other causes)",
// which no filter selects. The counts of the other groups may then be too low.
func (q *Queue) Summarize(ctx context.Context, f *Filter) ([]Group, error) {
	var run bulk.Run
	var tally cause.Tally
	_, err := q.each(ctx, f, false, &run, func(e *entry) { tally.Add(e.id, e.record.Error, e.record.Origin.Consumer, e.stored) })
	if run.Failed() {
		return nil, err
	}
	var groups []Group
	for _, g := range tally.Groups() {
		groups = append(groups, Group(*g))
	}
	return groups, err
}
