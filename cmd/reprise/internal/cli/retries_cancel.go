package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/internal/plain"
	"github.com/reprise-go/reprise/jetstream/retries"
)

func (a *app) retriesCancelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel STREAM CONSUMER",
		Short: "Cancel retries for good",
		Long: `Cancel retries for good, after a confirmation. Their messages do not run again,
and do not become dead letters. Retries stored after the count are kept.

It is too late for a retry that a worker has received. The others are still
cancelled, and the exit code is 1.`,
		Example: `  reprise retries cancel ORDERS billing --key acme --dry-run
  reprise retries cancel ORDERS billing --seq 1042`,
	}
	flags := a.addRetryFlags(cmd)
	cancel := &removal{verb: verb{"cancel", "Cancelling", "Cancelled"}, imperative: "Cancel", participle: "cancelled"}
	cancel.addFlags(cmd)
	a.addJSONFlag(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		if err := a.checkConfirmable(cancel); err != nil {
			return err
		}
		return a.withRetries(ctx, args[0], args[1], flags.filter(), func(s *retrySelection) error {
			o := a.remove(ctx, s.js, &s.selection, cancel, func(lastID uint64, step func(uint64)) (int, error) {
				return s.queue.CancelEach(ctx, s.upTo(lastID), step)
			})
			if err := a.reportRetries(ctx, s, "cancel", explainMissed(o)); err != nil || o.dryRun || o.done == 0 {
				return err
			}
			a.noteSpared(ctx, s, o.matched.lastID)
			return nil
		})
	})
	return cmd
}

// noteSpared prints a note if matching retries were stored after the count, and so were not
// cancelled.
func (a *app) noteSpared(ctx context.Context, s *retrySelection, lastID uint64) {
	if lastID == s.filter.MaxID {
		return
	}
	later := s.filter
	later.MinID = lastID + 1
	if n, _ := s.queue.Count(ctx, &later); n > 0 { // The cancel has succeeded, whether or not this count does.
		a.note(fmt.Sprintf("Spared %s that came after the count.", plain.Count(n, "matching retry")))
	}
}

// explainMissed adds to an outcome the retries for which the cancel came too late. These include
// any that it never saw, because they ran or got a later ID after the count.
func explainMissed(o outcome) outcome {
	missed := o.matched.count - o.done
	if missed > 0 && (o.err == nil || unreadable(o.err)) {
		o.err = errors.Join(fmt.Errorf("%w: %s ran or got a new ID after the count", retries.ErrTooLate, plain.Count(missed, "retry")), o.err)
	}
	if missed > 0 && errors.Is(o.err, retries.ErrTooLate) {
		o.shortfall = fmt.Sprintf("%s could not be cancelled.", plain.Count(missed, "matching retry"))
	}
	return o
}
