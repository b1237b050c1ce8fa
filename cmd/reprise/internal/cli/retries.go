package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/internal/plain"
	"github.com/reprise-go/reprise/internal/survey"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/retries"
)

func (a *app) retriesCommand() *cobra.Command {
	cmd := group("retries", "List, summarize, show, run and cancel a consumer's retries")
	cmd.Long = `List, summarize, show, run and cancel the messages in a consumer's retry stream.
Each is in one of these states.

  parked     has failed, and waits for its delay
  snoozed    waits for the time that its handler has asked for
  delayed    has not run yet, and waits for its NotBefore
  set-aside  is due, and waits for its key: see 'reprise keys list'
  ready      is due, and waits for a worker

A retry that was NAKed waits in the consumer itself, and can only be counted.`
	cmd.AddCommand(a.retriesListCommand(), a.retriesSummaryCommand(), a.retriesShowCommand(), a.retriesNowCommand(), a.retriesCancelCommand())
	return cmd
}

// retryFlags select retries.
type retryFlags struct {
	filterFlags
	key                nameFlag
	state              stateFlag
	dueFrom, dueBefore dueFlag
}

func (a *app) addRetryFlags(cmd *cobra.Command) *retryFlags {
	f, flags := new(retryFlags), cmd.Flags()
	f.add(cmd)
	flags.Var(&f.key, "key", "only those of this `KEY`")
	flags.Var(&f.state, "state", "only those in a STATE: "+strings.Join(states, ", "))
	flags.Var(&f.dueFrom, "due-from", "only those due from TIME on: 2h from now, or 2026-03-01T09:00:00Z")
	flags.Var(&f.dueBefore, "due-before", "only those due before TIME; -5m is five minutes ago")
	cmd.Args, cmd.ValidArgsFunction = arguments(0, "STREAM", "CONSUMER"), a.completeNames(2)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !f.dueBefore.IsZero() && !f.dueFrom.Before(f.dueBefore.Time) {
			return usagef("--due-from must be before --due-before, as in --due-from 1h --due-before 2h")
		}
		return nil
	}
	completeFlag(cmd, "key", a.completeFlagAfter(2))
	completeFlag(cmd, "state", cobra.FixedCompletions(states, cobra.ShellCompDirectiveNoFileComp))
	return f
}

func (f *retryFlags) filter() retries.Filter {
	return retries.Filter{
		Subject: string(f.subject), Key: string(f.key), ErrorContains: string(f.errorText), Cause: string(f.cause),
		State: retries.State(f.state.nameFlag), StreamSeq: uint64(f.seq),
		DueFrom: f.dueFrom.Time, DueBefore: f.dueBefore.Time, MinID: f.ids.first, MaxID: f.ids.last,
	}
}

var states = []string{string(retries.Parked), string(retries.Snoozed), string(retries.Delayed), string(retries.SetAside), string(retries.Ready)}

// stateFlag is one of states.
type stateFlag struct{ nameFlag }

func (*stateFlag) Type() string { return "STATE" }

func (f *stateFlag) Set(text string) error {
	if !slices.Contains(states, text) {
		return fmt.Errorf("want one of %s", strings.Join(states, ", "))
	}
	return f.nameFlag.Set(text)
}

// consumerPath names a consumer with its stream, for a person.
func consumerPath(stream, consumer string) string { return plain.Line(stream + " > " + consumer) }

// retrySelection is a selection of retries.
type retrySelection struct {
	selection
	js               *jetstream.Client
	stream, consumer string
	queue            *retries.Queue
	filter           retries.Filter
}

// withRetries connects, and calls do with the retries of a consumer that match a filter.
func (a *app) withRetries(ctx context.Context, stream, consumer string, filter retries.Filter, do func(*retrySelection) error) error {
	return a.connected(ctx, func(js *jetstream.Client) error {
		queue, err := survey.Retries(ctx, js, stream, consumer)
		if err != nil {
			return err
		}
		s := &retrySelection{js: js, stream: stream, consumer: consumer, queue: queue, filter: filter}
		s.noun, s.owner, s.columns = "retry", consumerPath(stream, consumer), retryColumns()
		s.nothing, s.records = "No retry of "+s.owner+" matches.", asRecords(queue.List(ctx, &filter), newRetry)
		switch {
		case filter == retries.Filter{}:
			s.nothing = s.owner + " has nothing in its retry stream."
		case filter.MaxID != 0:
			s.nothing += " " + adviceOnRetryIDs
		}
		return adviseOnUnreadable(do(s), "'nats stream rmm "+queue.Name()+" ID' deletes a damaged retry.")
	})
}

// upTo returns the selection's filter, ended at the ID of one of its retries.
func (s *retrySelection) upTo(lastID uint64) *retries.Filter {
	filter := s.filter
	filter.MaxID = lastID
	return &filter
}

// noteUnacked prints a note if the consumer itself holds messages, since no selection includes
// them.
func (a *app) noteUnacked(ctx context.Context, s *retrySelection) error {
	n, err := s.queue.Unacked(ctx)
	if n > 0 {
		a.note(fmt.Sprintf("The consumer itself holds %s, being handled or waiting after a NAK, which cannot be listed.", plain.Count(n, "message")))
	}
	return err
}

// retryChange is the JSON of now and cancel. Retries counts those that were changed, out of Matched.
type retryChange struct {
	Stream   string `json:"stream"`
	Consumer string `json:"consumer"`
	Action   string `json:"action"`
	Retries  int    `json:"retries"`
	Matched  int    `json:"matched"`
	DryRun   bool   `json:"dry_run"`
}

// reportRetries prints an outcome, and returns its error.
func (a *app) reportRetries(ctx context.Context, s *retrySelection, action string, o outcome) error {
	var err error
	if a.json {
		err = show.JSON(a.Out, retryChange{
			Stream: s.stream, Consumer: s.consumer, Action: action, Retries: o.done, Matched: o.matched.count, DryRun: o.dryRun,
		})
	} else {
		err = a.sayOutcome(&s.selection, o)
	}
	if err = errors.Join(o.err, err); err == nil && o.matched.count == 0 {
		return a.noteUnacked(ctx, s)
	}
	return err
}
