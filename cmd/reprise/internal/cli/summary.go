package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/internal/plain"
)

// causeGroup is the records whose errors have one cause. Retries have no Consumers.
type causeGroup struct {
	Cause       string    `json:"cause"`
	Count       int       `json:"count"`
	First       time.Time `json:"first"`
	Last        time.Time `json:"last"`
	Consumers   []string  `json:"consumers,omitempty"`
	SampleID    uint64    `json:"sample_id"`
	SampleError string    `json:"sample_error"`
}

// summarize prints the groups of a selection. err is the error that came with them. If it is about
// more than unreadable records, nothing is printed.
func (a *app) summarize(s *selection, groups []causeGroup, err error) error {
	switch {
	case err != nil && !unreadable(err):
		return err
	case a.json:
		return errors.Join(err, show.JSON(a.Out, append([]causeGroup{}, groups...)))
	case len(groups) == 0:
		if err == nil {
			a.note(s.nothing)
		}
		return err
	}
	var text strings.Builder
	total := 0
	for _, g := range groups {
		text.WriteString(g.describe(s.noun, a.Width) + "\n")
		total += g.Count
	}
	fmt.Fprintf(&text, "%s, with %s.", s.phrase(total), plain.Count(len(groups), "cause"))
	return errors.Join(err, a.say(text.String()))
}

// describe returns the group as text. It cuts the sample to width, but never the cause, which must
// stay whole to be pasted into --cause.
func (g *causeGroup) describe(noun string, width int) string {
	var text strings.Builder
	text.WriteString(plain.Count(g.Count, noun))
	if len(g.Consumers) > 0 {
		text.WriteString(" of " + plain.Line(strings.Join(g.Consumers, ", ")))
	}
	fmt.Fprintf(&text, ", first %s, last %s\n", when(g.First), when(g.Last))
	fmt.Fprintf(&text, "  Cause   %s\n", plain.Line(g.Cause))
	if word := show.ShellWord(g.Cause); strings.HasPrefix(word, "$") { // Single quotes around it would not do.
		fmt.Fprintf(&text, "  Filter  --cause %s\n", word)
	}
	sample := strings.TrimSuffix(fmt.Sprintf("  Sample  ID %d: %s", g.SampleID, g.SampleError), ": ")
	return text.String() + show.Fit(sample, width) + "\n"
}
