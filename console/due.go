package console

import (
	"context"
	"slices"
	"time"
)

// dueTimes counts a consumer's waiting retries by when they fall due.
type dueTimes struct {
	Spans []dueSpan
	// Total is the sum of the spans, and Highest the largest.
	Total, Highest uint64
}

// dueSpan is one bar of the chart. Filter selects the retries that it counts.
type dueSpan struct {
	Label, Meaning string
	Filter         filter
	Count          uint64
}

// dueSpans are the bars of the chart. They grow roughly exponentially, like backoff delays. The
// last has no end.
var dueSpans = []struct {
	label, meaning string
	end            time.Duration
}{
	{"now", "now", 0},
	{"1 min", "within a minute", time.Minute},
	{"5 min", "in 1 to 5 minutes", 5 * time.Minute},
	{"15 min", "in 5 to 15 minutes", 15 * time.Minute},
	{"1 h", "in 15 to 60 minutes", time.Hour},
	{"6 h", "in 1 to 6 hours", 6 * time.Hour},
	{"24 h", "in 6 to 24 hours", 24 * time.Hour},
	{"later", "in more than a day", 0},
}

func newDueTimes(now time.Time) *dueTimes {
	// Round up to a whole second, because the filter's form field takes no fractions.
	now = now.UTC().Truncate(time.Second).Add(time.Second)
	d := new(dueTimes)
	var from time.Time
	for _, s := range dueSpans {
		d.Spans = append(d.Spans, dueSpan{Label: s.label, Meaning: s.meaning, Filter: filter{From: from, Until: now.Add(s.end)}})
		from = now.Add(s.end)
	}
	d.Spans[len(d.Spans)-1].Filter.Until = time.Time{}
	return d
}

func (d *dueTimes) add(due time.Time) {
	s := &d.Spans[slices.IndexFunc(d.Spans, func(s dueSpan) bool { return s.Filter.Until.IsZero() || due.Before(s.Filter.Until) })]
	s.Count++
	d.Total, d.Highest = d.Total+1, max(d.Highest, s.Count)
}

func (c *console) readDueTimes(ctx context.Context, p place) (*dueTimes, error) {
	q, err := c.openRetries(ctx, p)
	if err != nil {
		return nil, err
	}
	if err := c.scanning.take(ctx); err != nil {
		return nil, err
	}
	defer c.scanning.free()
	d := newDueTimes(time.Now())
	for retry, err := range q.retries.List(ctx, nil) {
		if err == nil {
			d.add(retry.Due)
		} else if !isUnreadable(err) { // The list of retries reports unreadable ones.
			return nil, err
		}
	}
	return d, nil
}
