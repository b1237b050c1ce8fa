package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/internal/plain"
	"github.com/reprise-go/reprise/jetstream"
)

// removal is a change that cannot be undone, and so needs a confirmation.
type removal struct {
	verb verb
	// imperative and participle are the forms of its verb in the prompt: "Delete" and "deleted".
	imperative, participle string

	yes, dryRun bool
}

func (r *removal) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&r.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "list what would be "+r.participle+", and change nothing")
}

// checkConfirmable refuses a removal that nobody could confirm.
func (a *app) checkConfirmable(r *removal) error {
	if !r.yes && !r.dryRun && !a.InTerminal {
		return usagef("there is no terminal to ask on: give --yes to %s, or --dry-run to see what would go", strings.ToLower(r.imperative))
	}
	return nil
}

// remover removes the records of a selection up to an ID, and calls step for each.
type remover func(lastID uint64, step func(id uint64)) (int, error)

// remove counts the records, asks, and removes those that it has counted.
func (a *app) remove(ctx context.Context, js *jetstream.Client, s *selection, r *removal, remove remover) outcome {
	t, countErr := a.count(s, r.dryRun)
	o := outcome{verb: r.verb, dryRun: r.dryRun, matched: t}
	if r.dryRun || t.count == 0 {
		o.done, o.err = t.count, countErr
		return o
	}
	if !r.yes {
		question := fmt.Sprintf("%s %s on %s for good?", r.imperative, s.phrase(t.count), js.Conn().ServerInfo().URL)
		if o.err = a.confirm(ctx, question, r.participle); o.err != nil {
			return o
		}
	}
	step, end := a.progress(r.verb, t.count)
	defer end()
	done, err := remove(t.lastID, step)
	o.done, o.err = done, cmp.Or(err, countErr)
	return o
}

// confirm returns nil if the person at the terminal answers yes.
func (a *app) confirm(ctx context.Context, question, participle string) error {
	fmt.Fprint(a.Err, plain.Line(question), " [y/N] ")
	answers := make(chan string, 1)
	go func() { // A read cannot be interrupted. This one ends with the process.
		line, _ := bufio.NewReader(a.In).ReadString('\n') // The end of the input is a no.
		answers <- line
	}()
	select {
	case answer := <-answers:
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer == "y" || answer == "yes" {
			return nil
		}
		return fmt.Errorf("not confirmed, so nothing was %s", participle)
	case <-ctx.Done():
		a.note("")
		return advisedError{ctx.Err(), "Nothing was " + participle + "."}
	}
}
