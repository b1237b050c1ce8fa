package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
)

// verb has the forms of a change's name: "purge", "Purging" and "Purged".
type verb struct{ plain, doing, done string }

// tally is the records that a change is about to act on.
type tally struct {
	count int
	// lastID bounds the change, so that it spares the records that come after the count.
	lastID uint64
}

func (t *tally) add(id uint64) { t.count, t.lastID = t.count+1, id }

// count reads a selection before it is changed. For a dry run it lists the records too.
// If some cannot be read, the error says so and the tally is that of the others.
func (a *app) count(s *selection, dryRun bool) (t tally, _ error) {
	table := a.recordTable(s)
	err := a.each(s, 0, func(r record) error {
		if t.add(r.id()); dryRun && !a.json {
			return table.Add(r)
		}
		return nil
	})
	if err != nil && !unreadable(err) {
		return tally{}, err
	}
	return t, errors.Join(err, table.Flush())
}

// progress shows a bar if there is a terminal for it. step counts a record as done, and end takes the bar away.
func (a *app) progress(v verb, total int) (step func(id uint64), end func()) {
	if !a.ErrTerminal {
		return func(uint64) {}, func() {}
	}
	bar := show.NewProgress(a.Err, a.Width, v.doing, total)
	return func(uint64) { bar.Step() }, bar.Clear
}

// outcome is what a change has done, or would do.
type outcome struct {
	verb   verb
	dryRun bool
	// matched is what was found before the change, if it was counted, and done how many were changed.
	matched tally
	done    int
	// shortfall, unless it is empty, is a sentence on those that matched and were not changed.
	shortfall string
	// err is what went wrong, if anything.
	err error
}

// sayOutcome prints an outcome for a person, unless there is only an error to tell of.
func (a *app) sayOutcome(s *selection, o outcome) error {
	if o.done == 0 && o.shortfall == "" {
		if o.err != nil {
			return nil
		}
		return a.say(s.nothing)
	}
	text := fmt.Sprintf("%s %s.", o.verb.done, s.phrase(o.done))
	if o.dryRun {
		text = fmt.Sprintf("Would %s %s. Nothing was changed.", o.verb.plain, s.phrase(o.done))
		if o.done > 0 {
			text = "\n" + text // It follows their list.
		}
	}
	return a.say(strings.TrimSuffix(text+"\n"+o.shortfall, "\n"))
}
