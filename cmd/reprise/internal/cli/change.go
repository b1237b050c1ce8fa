package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
)

// verb has the forms of a change's name: "purge", "Purging" and "Purged".
type verb struct{ plain, doing, done string }

// tally counts the records that a change is about to act on.
type tally struct {
	count int
	// lastID bounds the change, so that it does not affect records that are stored after the count.
	lastID uint64
}

func (t *tally) add(id uint64) { t.count, t.lastID = t.count+1, id }

// count counts a selection before it is changed. For a dry run it also lists the records. If some
// cannot be read, it returns both the tally of the others and an error.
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

// progress shows a progress bar if standard error is a terminal. step counts a record as done, and
// end removes the bar.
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
	// matched is the count from before the change, if one was made. done is how many records were
	// changed.
	matched tally
	done    int
	// shortfall, if not empty, is a sentence about the records that matched but were not changed.
	shortfall string
	// err is what went wrong, if anything.
	err error
}

// sayOutcome prints an outcome as text. It prints nothing if there is only an error to report.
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
