package cli

import (
	"context"
	"errors"
	"math"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/jetstream/deadletter"
)

var replaying = verb{"replay", "Replaying", "Replayed"}

func (a *app) dlqReplayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay STREAM",
		Short: "Send dead letters back to the consumer that failed on them",
		Long: `Send dead letters back to the consumer that failed on each, and to no other.
Their attempts start afresh, and one that fails again becomes a new letter.

A letter leaves the queue only when the server has confirmed its copy. So an
interrupt loses nothing, and the same command goes on where it stopped.`,
		Example: `  reprise dlq replay ORDERS --error timeout --dry-run
  reprise dlq replay ORDERS --error timeout --rate 20`,
	}
	flags := a.addLetterFlags(cmd)
	var o deadletter.ReplayOptions
	cmd.Flags().Float64Var(&o.Rate, "rate", 100, "the greatest `NUMBER` of letters per second; 0 is no limit")
	cmd.Flags().BoolVar(&o.Republish, "republish", false, "publish on the original subject, for all of its consumers")
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "list what would be replayed, and change nothing")
	a.addJSONFlag(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		switch {
		case o.Rate < 0 || math.IsNaN(o.Rate):
			return usagef("--rate must be a number of letters per second, or 0 for no limit")
		case o.Rate == 0:
			o.Rate = -1
		}
		return a.withLetters(ctx, args[0], flags.filter(), func(s *letterSelection) error {
			done, err := a.replay(ctx, s, o)
			err = a.reportLetters(s, outcome{verb: replaying, done: done, dryRun: o.DryRun, err: err})
			return adviseOnInterrupt(ctx, err, "Nothing is lost. The same command replays the rest.")
		})
	})
	return cmd
}

func (a *app) replay(ctx context.Context, s *letterSelection, o deadletter.ReplayOptions) (int, error) {
	switch {
	case s.queue == nil:
		return 0, nil
	case o.DryRun && !a.json:
		table := a.recordTable(&s.selection)
		var failed error
		o.Progress = func(l *deadletter.Letter) { // A dry run sends nothing, so Progress does not slow it.
			if failed == nil {
				failed = table.Add(newLetter(l))
			}
		}
		done, err := s.queue.Replay(ctx, &s.filter, &o)
		return done, errors.Join(err, failed, table.Flush())
	case !o.DryRun && a.ErrTerminal:
		total, err := s.queue.Count(ctx, &s.filter)
		if err != nil && !unreadable(err) {
			return 0, err
		}
		step, end := a.progress(replaying, total)
		defer end()
		o.OnReplayed = step
	}
	return s.queue.Replay(ctx, &s.filter, &o)
}
