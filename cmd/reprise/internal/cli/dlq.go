package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/internal/plain"
	"github.com/reprise-go/reprise/internal/survey"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
)

func (a *app) dlqCommand() *cobra.Command {
	cmd := group("dlq", "List, summarize, show, replay and purge a stream's dead letters")
	cmd.AddCommand(a.dlqListCommand(), a.dlqSummaryCommand(), a.dlqShowCommand(), a.dlqReplayCommand(), a.dlqPurgeCommand())
	return cmd
}

// letterFlags select letters.
type letterFlags struct {
	filterFlags
	consumer     nameFlag
	since, until timeFlag
}

func (a *app) addLetterFlags(cmd *cobra.Command) *letterFlags {
	f, flags := new(letterFlags), cmd.Flags()
	f.add(cmd)
	flags.VarP(&f.consumer, "consumer", "c", "only those on which the consumer `NAME` failed")
	flags.Var(&f.since, "since", "only those from TIME on: 2h, 7d or 2026-03-01T09:00:00Z")
	flags.Var(&f.until, "until", "only those from before TIME")
	cmd.Args, cmd.ValidArgsFunction = arguments(0, "STREAM"), a.completeNames(1)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !f.until.IsZero() && !f.since.Before(f.until.Time) {
			return usagef("--since must be before --until, as in --since 2h --until 1h")
		}
		return nil
	}
	completeFlag(cmd, "consumer", a.completeFlagAfter(1))
	return f
}

func (f *letterFlags) filter() deadletter.Filter {
	return deadletter.Filter{
		Consumer: string(f.consumer), Subject: string(f.subject), ErrorContains: string(f.errorText), Cause: string(f.cause),
		StreamSeq: uint64(f.seq), Since: f.since.Time, Until: f.until.Time, MinID: f.ids.first, MaxID: f.ids.last,
	}
}

// letterSelection is a selection of dead letters. The queue is nil if the stream has none.
type letterSelection struct {
	selection
	js     *jetstream.Client
	stream string
	queue  *deadletter.Queue
	filter deadletter.Filter
}

// withLetters connects, and calls do with the letters of a stream that match a filter.
func (a *app) withLetters(ctx context.Context, stream string, filter deadletter.Filter, do func(*letterSelection) error) error {
	err := a.connected(ctx, func(js *jetstream.Client) error {
		queue, err := survey.Queue(ctx, js, stream)
		if err == nil && filter.Consumer != "" {
			err = survey.CheckConsumer(ctx, js, queue, stream, filter.Consumer)
		}
		if err != nil {
			return err
		}
		s := &letterSelection{js: js, stream: stream, queue: queue, filter: filter}
		s.noun, s.owner, s.columns = "dead letter", plain.Line(stream), letterColumns()
		if queue == nil {
			s.nothing, s.records = s.owner+" has no dead-letter queue.", func(func(record, error) bool) {}
			return do(s)
		}
		s.nothing, s.records = "No dead letter of "+s.owner+" matches.", asRecords(queue.List(ctx, &filter), newLetter)
		if filter == (deadletter.Filter{}) {
			s.nothing = s.owner + " has no dead letters."
		}
		return do(s)
	})
	return adviseOnUnreadable(err, "'reprise dlq purge STREAM --id ID' deletes a damaged letter.")
}

// letterChange is the JSON of a replay or a purge.
type letterChange struct {
	Stream  string `json:"stream"`
	Action  string `json:"action"`
	Letters int    `json:"letters"`
	DryRun  bool   `json:"dry_run"`
}

// reportLetters prints an outcome, and returns its error.
func (a *app) reportLetters(s *letterSelection, o outcome) error {
	if a.json {
		return errors.Join(o.err, show.JSON(a.Out, letterChange{Stream: s.stream, Action: o.verb.plain, Letters: o.done, DryRun: o.dryRun}))
	}
	return errors.Join(o.err, a.sayOutcome(&s.selection, o))
}
