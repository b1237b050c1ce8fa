package cli

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
)

func (a *app) replayCommand() *cobra.Command {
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
	letters := a.addLetterFlags(cmd)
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
		return a.withQueue(ctx, args[0], func(_ *jetstream.Client, queue *deadletter.Queue) error {
			s := selection{queue: queue, filter: letters.filter()}
			var done int
			var err error
			if queue != nil {
				done, err = a.replay(ctx, s, o)
			}
			err = errors.Join(err, a.report(change{Stream: args[0], Action: "replay", Letters: done, DryRun: o.DryRun}, s, err))
			if ctx.Err() != nil && err != nil {
				return advisedError{err, "Nothing is lost. The same command replays the rest."}
			}
			return err
		})
	})
	return cmd
}

func (a *app) replay(ctx context.Context, s selection, o deadletter.ReplayOptions) (int, error) {
	switch {
	case o.DryRun && !a.json:
		table := a.letterTable()
		var failed error
		o.Progress = func(l *deadletter.Letter) {
			if failed == nil {
				failed = table.Add(l)
			}
		}
		done, err := s.queue.Replay(ctx, s.filter, &o)
		return done, errors.Join(err, failed, table.Flush())
	case !o.DryRun && a.ErrTerminal:
		total, err := s.queue.Count(ctx, s.filter)
		if err != nil && !unreadable(err) {
			return 0, err
		}
		bar := show.NewProgress(a.Err, a.Width, "Replaying", total)
		defer bar.Clear()
		o.Progress = func(*deadletter.Letter) { bar.Step() }
	}
	return s.queue.Replay(ctx, s.filter, &o)
}

// change is what a replay or a purge has done, or would do.
type change struct {
	Stream  string `json:"stream"`
	Action  string `json:"action"`
	Letters int    `json:"letters"`
	DryRun  bool   `json:"dry_run"`
}

// report prints a change, also one that an error has cut short.
func (a *app) report(c change, s selection, err error) error {
	letters := show.Count(c.Letters, "dead letter") + " of " + show.Line(c.Stream)
	switch {
	case a.json:
		return show.JSON(a.Out, c)
	case c.Letters == 0 && err != nil:
		return nil
	case c.Letters == 0:
		return a.say(s.nothing(c.Stream))
	case c.DryRun:
		return a.say(fmt.Sprintf("\nWould %s %s. Nothing was changed.", c.Action, letters))
	case c.Action == "replay":
		return a.say("Replayed " + letters + ".")
	}
	return a.say("Purged " + letters + ".")
}
