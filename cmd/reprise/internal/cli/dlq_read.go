package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/jetstream/deadletter"
)

func (a *app) dlqListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list STREAM",
		Aliases: []string{"ls"},
		Short:   "List dead letters, oldest first",
		Example: `  reprise dlq list ORDERS --consumer billing --since 2h
  reprise dlq list ORDERS --json > letters.json`,
	}
	flags, limit := a.addLetterFlags(cmd), addLimitFlag(cmd, "letters")
	a.addJSONFlag(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		return a.withLetters(ctx, args[0], flags.filter(), func(s *letterSelection) error { return a.list(&s.selection, *limit) })
	})
	return cmd
}

func (a *app) dlqSummaryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "summary STREAM",
		Short: "Group dead letters by their cause, largest group first",
		Long: `Group dead letters by their cause, largest group first. A cause is an error with
a * for each part that varies, such as an ID or an address. Give it to --cause,
in single quotes, to list, replay or purge its group.`,
		Example: `  reprise dlq summary ORDERS --since 2h
  reprise dlq replay ORDERS --cause 'charge *: card declined'`,
	}
	flags := a.addLetterFlags(cmd)
	a.addJSONFlag(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		return a.withLetters(ctx, args[0], flags.filter(), func(s *letterSelection) error {
			groups, err := s.groups(ctx)
			return a.summarize(&s.selection, groups, err)
		})
	})
	return cmd
}

func (s *letterSelection) groups(ctx context.Context) (groups []causeGroup, _ error) {
	if s.queue == nil {
		return nil, nil
	}
	found, err := s.queue.Summarize(ctx, &s.filter)
	for _, g := range found {
		groups = append(groups, causeGroup{
			Cause: g.Cause, Count: g.Count, First: g.First.UTC(), Last: g.Last.UTC(), Consumers: g.Consumers,
			SampleID: g.SampleID, SampleError: g.SampleError,
		})
	}
	return groups, err
}

func (a *app) dlqShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show STREAM ID",
		Short: "Show one dead letter, with its history, header and body",
		Example: `  reprise dlq show ORDERS 17
  reprise dlq show ORDERS 17 --raw > body.bin`,
		Args:              arguments(0, "STREAM", "ID"),
		ValidArgsFunction: a.completeNames(1),
	}
	raw := a.addDisplayFlags(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		id, err := parseID(args[1])
		if err != nil {
			return err
		}
		return a.withLetters(ctx, args[0], deadletter.Filter{}, func(s *letterSelection) error {
			if s.queue == nil {
				return fmt.Errorf("%w: %s has no dead-letter queue", deadletter.ErrLetterNotFound, s.stream)
			}
			l, err := s.queue.Get(ctx, id)
			if err != nil {
				return err
			}
			return a.display(newLetter(l), *raw)
		})
	})
	return cmd
}

// pointToSummary is the advice that goes with a count of a stream's dead letters.
func pointToSummary(stream string) string {
	return "For the causes, run: reprise dlq summary " + show.ShellWord(stream)
}
