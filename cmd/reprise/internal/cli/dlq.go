package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/cmd/reprise/internal/survey"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
)

func (a *app) dlqCommand() *cobra.Command {
	cmd := group("dlq", "List, show, replay and purge a stream's dead letters")
	cmd.AddCommand(a.listCommand(), a.showCommand(), a.replayCommand(), a.purgeCommand())
	return cmd
}

// letterFlags select letters.
type letterFlags struct {
	consumer, subject, errorText nameFlag
	since, until                 timeFlag
	ids                          idsFlag
}

func (a *app) addLetterFlags(cmd *cobra.Command) *letterFlags {
	f, flags := new(letterFlags), cmd.Flags()
	flags.VarP(&f.consumer, "consumer", "c", "only those on which the consumer `NAME` failed")
	flags.Var(&f.subject, "subject", "only those whose subject matches `FILTER`, with * and >")
	flags.Var(&f.errorText, "error", "only those whose error contains `TEXT`")
	flags.Var(&f.since, "since", "only those from TIME on: 2h, 7d or 2026-03-01T09:00:00Z")
	flags.Var(&f.until, "until", "only those from before TIME")
	flags.Var(&f.ids, "id", "only the letter with this ID, or a range such as 10-25")
	cmd.Args, cmd.ValidArgsFunction = arguments(0, "STREAM"), a.completeNames(1)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !f.until.IsZero() && !f.since.Before(f.until.Time) {
			return usagef("--since must be before --until: the last two hours but one are --since 2h --until 1h")
		}
		return nil
	}
	completeFlag(cmd, "consumer", a.completeNames(2))
	return f
}

func (f *letterFlags) filter() *deadletter.Filter {
	return &deadletter.Filter{
		Consumer: string(f.consumer), Subject: string(f.subject), ErrorContains: string(f.errorText),
		Since: f.since.Time, Until: f.until.Time, MinID: f.ids.first, MaxID: f.ids.last,
	}
}

// idsFlag is one ID, or a range that includes its ends.
type idsFlag struct{ first, last uint64 }

func (*idsFlag) Type() string { return "ID" }

func (f *idsFlag) String() string {
	if f.last == 0 {
		return ""
	}
	return fmt.Sprintf("%d-%d", f.first, f.last)
}

func (f *idsFlag) Set(text string) (err error) {
	if f.last != 0 {
		return errRepeated
	}
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	if f.first, err = parseID(first); err != nil {
		return err
	}
	if f.last, err = parseID(last); err == nil && f.last < f.first {
		return errors.New("the lower ID comes first")
	}
	return err
}

func parseID(text string) (uint64, error) {
	id, err := strconv.ParseUint(text, 10, 64)
	if err != nil || id == 0 {
		return 0, usagef("%q is not a letter's ID, which is a number from 'reprise dlq list'", text)
	}
	return id, nil
}

// withQueue connects and calls do with a stream's queue, or nil if it has none.
func (a *app) withQueue(ctx context.Context, stream string, do func(*jetstream.Client, *deadletter.Queue) error) error {
	return a.connected(ctx, func(js *jetstream.Client) error {
		queue, err := survey.Queue(ctx, js, stream)
		if err != nil {
			return err
		}
		return do(js, queue)
	})
}

// unreadable reports the error of one letter, after which the others can still be read.
func unreadable(err error) bool {
	return errors.Is(err, deadletter.ErrDamaged) || errors.Is(err, deadletter.ErrUnknownVersion)
}
