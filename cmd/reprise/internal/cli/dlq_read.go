package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
)

func (a *app) listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list STREAM",
		Aliases: []string{"ls"},
		Short:   "List dead letters, oldest first",
		Example: `  reprise dlq list ORDERS --consumer billing --since 2h
  reprise dlq list ORDERS --json > letters.json`,
	}
	letters := a.addLetterFlags(cmd)
	limit := cmd.Flags().Uint("limit", 0, "stop after this `NUMBER` of letters")
	a.addJSONFlag(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		return a.withQueue(ctx, args[0], func(_ *jetstream.Client, queue *deadletter.Queue) error {
			s := selection{queue: queue, filter: letters.filter(), limit: *limit}
			if a.json {
				return a.listAsJSON(ctx, s)
			}
			table := a.letterTable()
			err := errors.Join(a.eachLetter(ctx, s, table.Add), table.Flush())
			if err == nil && table.count == 0 {
				a.note(s.nothing(args[0]))
			}
			return err
		})
	})
	return cmd
}

// selection is the letters that a command acts on. The queue is nil if there is none.
type selection struct {
	queue  *deadletter.Queue
	filter *deadletter.Filter
	limit  uint
}

// nothing says why a selection is empty.
func (s selection) nothing(stream string) string {
	switch stream = show.Line(stream); {
	case s.queue == nil:
		return stream + " has no dead-letter queue."
	case *s.filter == deadletter.Filter{}:
		return stream + " has no dead letters."
	}
	return "No dead letter of " + stream + " matches."
}

// errSkipped ends a list that is whole but for letters that cannot be read.
var errSkipped = errors.New("could not be read")

const adviceOnUnreadable = "A later release of reprise reads later formats. 'reprise dlq purge STREAM --id ID' deletes a damaged letter."

// eachLetter calls do for each letter, and warns of those that cannot be read.
func (a *app) eachLetter(ctx context.Context, s selection, do func(*deadletter.Letter) error) error {
	if s.queue == nil {
		return nil
	}
	var done, skipped uint
	for letter, err := range s.queue.List(ctx, s.filter) {
		if unreadable(err) {
			a.note("reprise: " + errorText(err))
			skipped++
			continue
		}
		if err == nil {
			err = do(letter)
		}
		if err != nil {
			return err
		}
		if done++; done == s.limit {
			break
		}
	}
	if skipped > 0 {
		return advisedError{fmt.Errorf("%s %w", show.Count(uint64(skipped), "letter"), errSkipped), adviceOnUnreadable}
	}
	return nil
}

func (a *app) listAsJSON(ctx context.Context, s selection) error {
	array := show.JSONArray[letterJSON]{To: a.Out}
	err := a.eachLetter(ctx, s, func(l *deadletter.Letter) error { return array.Add(toJSON(l)) })
	if err != nil && !errors.Is(err, errSkipped) {
		return err
	}
	return errors.Join(err, array.End())
}

func (a *app) showCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show STREAM ID",
		Short: "Show one dead letter, with its header and body",
		Example: `  reprise dlq show ORDERS 17
  reprise dlq show ORDERS 17 --raw > body.bin`,
		Args:              arguments(0, "STREAM", "ID"),
		ValidArgsFunction: a.completeNames(1),
	}
	raw := cmd.Flags().Bool("raw", false, "print the body alone: byte for byte, but escaped on a terminal")
	a.addJSONFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("raw", "json")
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		id, err := parseID(args[1])
		if err != nil {
			return err
		}
		return a.withQueue(ctx, args[0], func(_ *jetstream.Client, queue *deadletter.Queue) error {
			if queue == nil {
				return fmt.Errorf("%w: %s has no dead-letter queue", deadletter.ErrLetterNotFound, args[0])
			}
			letter, err := queue.Get(ctx, id)
			switch {
			case err != nil:
				return err
			case a.json:
				return show.JSON(a.Out, toJSON(letter))
			case !*raw:
				return a.say(describe(letter))
			case a.OutTerminal:
				return a.say(show.Block(string(letter.Data)))
			}
			_, err = a.Out.Write(letter.Data)
			return err
		})
	})
	return cmd
}
