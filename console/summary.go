package console

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// A summary keeps keptCauses causes, and a page shows leadingCauses of them at first.
const keptCauses, leadingCauses = 50, 5

// summary counts the messages that match a search, by cause.
type summary struct {
	// End is the queue's state before it was read. What was stored later is not counted.
	End   queueState
	Total int
	// Causes has the largest groups. Others counts the messages in the remaining groups.
	Causes []cause
	Others int
	// Unreadable is the error for any stored messages that could not be read, and are left out.
	Unreadable string
}

// Leading returns the largest few causes.
func (s summary) Leading() []cause { return s.Causes[:min(len(s.Causes), leadingCauses)] }

// summarize returns the summary of a search. If a cached summary is still valid, it reads only the
// messages that are newer.
func (c *console) summarize(ctx context.Context, s search) (summary, error) {
	q, err := c.openQueue(ctx, s.place)
	if err != nil {
		return summary{}, err
	}
	now, err := c.stateOf(ctx, q)
	if err != nil {
		return summary{}, err
	}
	known := c.reusableSummary(s, now)
	unread := idRange{known.End.LastID + 1, now.within(s.filter)}
	if known.End = now; unread.first > unread.last {
		return known, nil
	}
	if err := c.scanning.take(ctx); err != nil {
		return summary{}, err
	}
	defer c.scanning.free()
	causes, err := q.summarize(ctx, s.filter, unread)
	if err != nil && !isUnreadable(err) {
		return summary{}, err
	}
	known.Unreadable = cmp.Or(known.Unreadable, describe(err))
	return known.with(causes), nil
}

// reusableSummary returns a cached summary that is still valid for a search, or else an empty one.
// For a search with a cause, it can also use the summary of the same search without that cause.
func (c *console) reusableSummary(s search, now queueState) summary {
	if s.filter.State != "" { // A retry of an ordered key changes its state by the clock alone.
		return summary{}
	}
	known, cause := c.summaries.Peek(s).Value.reusedAt(now), s.filter.Cause
	if s.filter.Cause = ""; cause != "" && known.End.LastID == 0 {
		return c.summaries.Peek(s).Value.narrowedTo(cause).reusedAt(now)
	}
	return known
}

// reusedAt returns s if it can be extended to a later state of its queue, and otherwise an empty
// summary.
func (s summary) reusedAt(now queueState) summary {
	// A summary that has dropped some causes cannot be extended, because a new message may have one
	// of them.
	if !now.onlyGrewSince(s.End) || s.Others > 0 && now != s.End {
		return summary{}
	}
	return s
}

// narrowedTo returns the summary of one of the causes, or an empty one if it does not have that.
func (s summary) narrowedTo(text string) summary {
	i := slices.IndexFunc(s.Causes, func(c cause) bool { return c.Cause == text })
	if i < 0 {
		return summary{}
	}
	return summary{End: s.End, Total: s.Causes[i].Count, Causes: s.Causes[i : i+1], Unreadable: s.Unreadable}
}

// with returns the summary with the causes of newer messages added.
func (s summary) with(newer []cause) summary {
	all := slices.Clone(s.Causes)
	for _, c := range newer {
		s.Total += c.Count
		i := slices.IndexFunc(s.Causes, func(older cause) bool { return older.Cause == c.Cause })
		if i < 0 {
			all = append(all, c)
			continue
		}
		c.Count, c.First = c.Count+all[i].Count, all[i].First
		c.Consumers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(all[i].Consumers, c.Consumers))))
		all[i] = c
	}
	// With thousands of causes, the library merges the rarest into a group that no filter selects.
	// Count those under Others.
	all = slices.DeleteFunc(all, func(c cause) bool { return c.Cause == "(other causes)" })
	slices.SortFunc(all, func(a, b cause) int { return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Cause, b.Cause)) })
	s.Causes, s.Others = slices.Clone(all[:min(len(all), keptCauses)]), s.Total
	for _, c := range s.Causes {
		s.Others -= c.Count
	}
	return s
}
