package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/jetstream/retries"
)

func (a *app) retriesListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list STREAM CONSUMER",
		Aliases: []string{"ls"},
		Short:   "List retries, in the order in which they were stored",
		Example: `  reprise retries list ORDERS billing --key acme
  reprise retries list ORDERS billing --state parked --due-from 1h --json`,
	}
	flags, limit := a.addRetryFlags(cmd), addLimitFlag(cmd, "retries")
	a.addJSONFlag(cmd)
	cmd.RunE = a.readRetries(flags, func(_ context.Context, s *retrySelection) error { return a.list(&s.selection, *limit) })
	return cmd
}

func (a *app) retriesSummaryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "summary STREAM CONSUMER",
		Short: "Group retries by their cause, largest group first",
		Long: `Group retries by their cause, largest group first. A cause is an error with a *
for each part that varies, such as an ID or an address. Give it to --cause, in
single quotes, to list, run or cancel its group.`,
		Example: `  reprise retries summary ORDERS billing
  reprise retries now ORDERS billing --cause 'charge *: gateway is down'`,
	}
	flags := a.addRetryFlags(cmd)
	a.addJSONFlag(cmd)
	cmd.RunE = a.readRetries(flags, func(ctx context.Context, s *retrySelection) error {
		found, err := s.queue.Summarize(ctx, &s.filter)
		groups := make([]causeGroup, len(found))
		for i, g := range found {
			groups[i] = causeGroup{
				Cause: g.Cause, Count: g.Count, First: g.First.UTC(), Last: g.Last.UTC(), SampleID: g.SampleID, SampleError: g.SampleError,
			}
		}
		return a.summarize(&s.selection, groups, err)
	})
	return cmd
}

// readRetries makes a command that prints the matching retries, followed by a note on the messages
// in the consumer, which it cannot list.
func (a *app) readRetries(flags *retryFlags, read func(context.Context, *retrySelection) error) func(*cobra.Command, []string) error {
	return a.run(func(ctx context.Context, args []string) error {
		return a.withRetries(ctx, args[0], args[1], flags.filter(), func(s *retrySelection) error {
			err := read(ctx, s)
			if err != nil && !unreadable(err) {
				return err
			}
			return errors.Join(err, a.noteUnacked(ctx, s))
		})
	})
}

func (a *app) retriesShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show STREAM CONSUMER {ID | --seq NUMBER}",
		Short: "Show one retry, with its history, header and body",
		Long: `Show one retry, with its history, header and body. A retry gets a new ID when it
falls due or fails again, but the sequence of its message stays the same.`,
		Example: `  reprise retries show ORDERS billing 17
  reprise retries show ORDERS billing --seq 1042 --raw > body.bin`,
		Args:              arguments(1, "STREAM", "CONSUMER"),
		ValidArgsFunction: a.completeNames(2),
	}
	var seq seqFlag
	cmd.Flags().Var(&seq, "seq", "show the retry of the message with this sequence in STREAM")
	raw := a.addDisplayFlags(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) (err error) {
		var id uint64
		switch hasID := len(args) > 2; {
		case hasID == (seq != 0):
			return usagef("give either a retry's ID or --seq")
		case hasID:
			if id, err = parseID(args[2]); err != nil {
				return err
			}
		}
		return a.withRetries(ctx, args[0], args[1], retries.Filter{StreamSeq: uint64(seq)}, func(s *retrySelection) error {
			if id == 0 {
				return a.displayNewest(s, *raw)
			}
			r, err := s.queue.Get(ctx, id)
			if err != nil {
				return err
			}
			return a.display(newRetry(r), *raw)
		})
	})
	return cmd
}

// displayNewest shows the newest retry of one message. A message has two retries for a moment while
// it is stored again.
func (a *app) displayNewest(s *retrySelection, raw bool) error {
	var newest record
	err := a.each(&s.selection, 0, func(r record) error {
		if newest != nil {
			a.note(fmt.Sprintf("The message also has the older retry %d.", newest.id()))
		}
		newest = r
		return nil
	})
	switch {
	case newest != nil && (err == nil || unreadable(err)):
		return a.display(newest, raw)
	case err != nil:
		return err
	}
	return advisedError{
		fmt.Errorf("%s has no retry of the message %d", s.owner, s.filter.StreamSeq),
		"It may be undelivered, in the consumer itself, finished or a dead letter.",
	}
}
