package console

import (
	"context"
	"slices"
)

// A summary keeps so many causes, and shows so many of those at first.
const keptCauses, leadingCauses = 50, 5

// summary is what matches a search, by cause.
type summary struct {
	Total int
	// Causes has the largest, and Others counts the messages of the rest.
	Causes []cause
	Others int
	// Unreadable tells of stored messages that were left out.
	Unreadable string
}

// Leading returns the largest few causes.
func (s *summary) Leading() []cause { return s.Causes[:min(len(s.Causes), leadingCauses)] }

func (c *console) summarize(ctx context.Context, s search) (*summary, error) {
	q, err := c.openQueue(ctx, s.place)
	if err != nil {
		return nil, err
	}
	return summaryOf(ctx, q, s.filter)
}

func summaryOf(ctx context.Context, q queue, f filter) (*summary, error) {
	causes, err := q.summarize(ctx, f)
	if err != nil && !isUnreadable(err) {
		return nil, err
	}
	s := &summary{Causes: slices.Clone(causes[:min(len(causes), keptCauses)]), Unreadable: describe(err)}
	for i, c := range causes {
		if s.Total += c.Count; i >= keptCauses {
			s.Others += c.Count
		}
	}
	return s, nil
}
