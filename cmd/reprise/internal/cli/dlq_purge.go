package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
)

type purgeFlags struct{ yes, dryRun bool }

func (a *app) purgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge STREAM",
		Short: "Delete dead letters for good",
		Long: `Delete dead letters for good, after a confirmation. Letters that arrive once
they have been counted are spared.`,
		Example: `  reprise dlq purge ORDERS --until 30d --dry-run
  reprise dlq purge ORDERS --id 17`,
	}
	letters := a.addLetterFlags(cmd)
	var f purgeFlags
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "list what would be deleted, and change nothing")
	a.addJSONFlag(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		if !f.yes && !f.dryRun && !a.InTerminal {
			return usagef("there is no terminal to ask on: give --yes to delete, or --dry-run to see what would go")
		}
		return a.withQueue(ctx, args[0], func(js *jetstream.Client, queue *deadletter.Queue) error {
			s := selection{queue: queue, filter: letters.filter()}
			done, err := a.purge(ctx, s, f, fmt.Sprintf("%s on %s", args[0], js.Conn().ServerInfo().URL))
			return errors.Join(err, a.report(change{Stream: args[0], Action: "purge", Letters: done, DryRun: f.dryRun}, s, err))
		})
	})
	return cmd
}

// purge deletes by ID, so that exactly the letters that were confirmed go.
func (a *app) purge(ctx context.Context, s selection, f purgeFlags, place string) (int, error) {
	table := a.letterTable()
	var ids []uint64
	skipped := a.eachLetter(ctx, s, func(l *deadletter.Letter) error {
		if ids = append(ids, l.ID); f.dryRun && !a.json {
			return table.Add(l)
		}
		return nil
	})
	if skipped != nil && !errors.Is(skipped, errSkipped) {
		return 0, skipped
	}
	// A letter that cannot be read matches no filter, and goes only by its own ID.
	if id := s.filter.MinID; skipped != nil && id != 0 && *s.filter == (deadletter.Filter{MinID: id, MaxID: id}) {
		ids, skipped = []uint64{id}, nil
	}
	if f.dryRun || len(ids) == 0 {
		return len(ids), errors.Join(skipped, table.Flush())
	}
	if !f.yes {
		if err := a.confirm(ctx, fmt.Sprintf("Delete %s of %s for good?", show.Count(len(ids), "dead letter"), place)); err != nil {
			return 0, err
		}
	}
	done, err := a.deleteLetters(ctx, s.queue, ids)
	return done, errors.Join(err, skipped)
}

func (a *app) deleteLetters(ctx context.Context, queue *deadletter.Queue, ids []uint64) (done int, _ error) {
	step := func() {}
	if a.ErrTerminal {
		bar := show.NewProgress(a.Err, a.Width, "Purging", len(ids))
		defer bar.Clear()
		step = bar.Step
	}
	for _, id := range ids {
		if err := queue.Delete(ctx, id); err == nil {
			done++
		} else if !errors.Is(err, deadletter.ErrLetterNotFound) {
			return done, err
		}
		step()
	}
	return done, nil
}

// confirm returns nil if the person at the terminal answers yes.
func (a *app) confirm(ctx context.Context, question string) error {
	fmt.Fprint(a.Err, show.Line(question), " [y/N] ")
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
		return errors.New("not confirmed, so nothing was deleted")
	case <-ctx.Done():
		a.note("")
		return advisedError{ctx.Err(), "Nothing was deleted."}
	}
}
