package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/jetstream/retries"
)

var bringingForward = verb{"bring forward", "Bringing forward", "Brought forward"}

func (a *app) retriesNowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "now STREAM CONSUMER",
		Short: "Make retries due now",
		Long: `Make retries due now. Each runs once, with the attempts that it has had. It
still waits for a worker, for a pause, and for its key's limits and order.

An interrupt loses nothing, and the same command goes on with the rest.`,
		Example: `  reprise retries now ORDERS billing --error timeout --dry-run
  reprise retries now ORDERS billing --key acme`,
	}
	flags := a.addRetryFlags(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "list what would be brought forward, and change nothing")
	a.addJSONFlag(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		return a.withRetries(ctx, args[0], args[1], flags.filter(), func(s *retrySelection) error {
			o := a.bringForward(ctx, s, *dryRun)
			if due := o.matched.count - o.done; due > 0 && ctx.Err() == nil && (o.err == nil || unreadable(o.err)) {
				o.shortfall = dueAlready(due)
			}
			return adviseOnInterrupt(ctx, a.reportRetries(ctx, s, "now", o), "Nothing is lost. The same command brings the rest forward.")
		})
	})
	return cmd
}

func dueAlready(n int) string {
	if n == 1 {
		return "1 matching retry was due already, and needed nothing."
	}
	return fmt.Sprintf("%d matching retries were due already, and needed nothing.", n)
}

// bringForward counts the matching retries, and then makes only those due. So any that it did not
// change were already due.
func (a *app) bringForward(ctx context.Context, s *retrySelection, dryRun bool) outcome {
	o := outcome{verb: bringingForward, dryRun: dryRun}
	note := func(r *retries.Retry) { o.matched.add(r.ID) }
	waiting := s.selection
	waiting.records = asRecords(notDue(s.queue.List(ctx, &s.filter), note), newRetry)
	t, countErr := a.count(&waiting, dryRun)
	if dryRun || o.matched.count == 0 || countErr != nil && !unreadable(countErr) {
		o.done, o.err = t.count, countErr
		return o
	}
	step, end := a.progress(bringingForward, t.count)
	defer end()
	done, err := s.queue.RunNowEach(ctx, s.upTo(o.matched.lastID), step)
	o.done, o.err = done, cmp.Or(err, countErr)
	return o
}

// notDue filters out of a list the retries that are already due. It calls seen for every retry. It
// uses this machine's clock, so the result is an estimate: the server's clock decides what is
// brought forward.
func notDue(list iter.Seq2[*retries.Retry, error], seen func(*retries.Retry)) iter.Seq2[*retries.Retry, error] {
	return func(yield func(*retries.Retry, error) bool) {
		for r, err := range list {
			if err == nil {
				if seen(r); r.State == retries.Ready || r.State == retries.SetAside || r.Due.Before(time.Now()) {
					continue
				}
			}
			if !yield(r, err) {
				return
			}
		}
	}
}
