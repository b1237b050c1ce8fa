package console

import (
	"context"
	"slices"

	"github.com/reprise-go/reprise/internal/survey"
	"github.com/reprise-go/reprise/jetstream/deadletter"
)

// checkup has the findings of the checks that "reprise doctor" also runs, for the consumers that
// have any.
type checkup map[place]finding

// finding is what is wrong with a consumer, and what could not be checked.
type finding struct {
	Place     place
	Problems  []survey.Problem
	Unchecked []survey.Unchecked
	// Gone says that the consumer no longer exists, and has left its retries behind.
	Gone bool
}

func (f finding) unsafe() bool {
	return slices.ContainsFunc(f.Problems, func(p survey.Problem) bool { return p.Unsafe })
}

// The check for drift is skipped because it creates a consumer, and a read-only console must create
// nothing.
var skippedChecks = map[string]bool{survey.KindDrift: true}

// examine checks one consumer. For the zero place it checks all consumers in the census.
func (c *console) examine(ctx context.Context, p place) (checkup, error) {
	if p != (place{}) {
		letters, err := survey.Queue(ctx, c.js, p.Stream)
		if err != nil {
			return nil, err
		}
		f, err := c.examineConsumer(ctx, p, letters)
		return checkupOf([]finding{f}), err
	}
	all := c.census.Get(ctx, struct{}{})
	if all.Err != nil {
		return nil, all.Err
	} else if all.Value == nil { // A change has cut the first census short.
		return nil, context.DeadlineExceeded
	}
	letters := make(map[string]*deadletter.Queue)
	for _, s := range all.Value.streams {
		letters[s.Name] = s.letters
	}
	findings := mapConcurrently(all.Value.consumers, func(n consumerCount) finding {
		if n.Failure != "" {
			return unchecked(n.Place, n.Failure)
		}
		f, err := c.examineConsumer(ctx, n.Place, letters[n.Place.Stream])
		if err != nil && !isGone(err) {
			return unchecked(n.Place, describe(err))
		}
		return f
	})
	orphans := mapConcurrently(all.Value.streams, func(s streamCount) []finding { return c.findOrphans(ctx, s) })
	return checkupOf(append(findings, slices.Concat(orphans...)...)), ctx.Err()
}

func (c *console) examineConsumer(ctx context.Context, p place, letters *deadletter.Queue) (finding, error) {
	consumer, err := c.openConsumer(ctx, p)
	if err != nil {
		return finding{Place: p}, err
	}
	d, err := survey.Diagnose(ctx, consumer, letters, skippedChecks)
	return finding{Place: p, Problems: d.Problems, Unchecked: d.Unchecked}, err
}

func (c *console) findOrphans(ctx context.Context, s streamCount) []finding {
	if s.Failure != "" {
		return []finding{unchecked(s.Place(), s.Failure)}
	}
	orphans, err := survey.Orphans(ctx, c.js, s.Name, s.consumers)
	if err != nil {
		return []finding{unchecked(s.Place(), describe(err))}
	}
	findings := []finding{{Place: s.Place(), Unchecked: orphans.Unchecked}}
	for _, d := range orphans.Consumers {
		findings = append(findings, finding{Place: place{s.Name, d.Consumer}, Problems: d.Problems, Gone: true})
	}
	return findings
}

func unchecked(p place, reason string) finding {
	return finding{Place: p, Unchecked: []survey.Unchecked{{Kind: "any problem", Reason: reason}}}
}

func checkupOf(findings []finding) checkup {
	all := make(checkup)
	for _, f := range findings {
		if len(f.Problems)+len(f.Unchecked) > 0 {
			all[f.Place] = f
		}
	}
	return all
}
