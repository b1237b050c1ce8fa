package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/internal/plain"
	"github.com/reprise-go/reprise/internal/survey"
	"github.com/reprise-go/reprise/jetstream"
)

const (
	shortestInterval = 10 * time.Millisecond
	clearScreen      = "\x1b[H\x1b[J"
)

func (a *app) backlogCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backlog STREAM [CONSUMER]",
		Short: "Count undelivered, unacked, parked and dead messages",
		Long: `Count the work that a consumer, or each of a stream's, has left.

  UNDELIVERED  never delivered
  UNACKED      being handled, or waiting in the consumer for a retry
  PARKED       in the retry stream: long retries, replays and what is set aside
  TOTAL        the sum of those three
  DEAD         in the dead-letter queue

'reprise retries summary' and 'reprise keys list' say why messages are parked,
and 'reprise dlq summary' why they are dead.`,
		Example: `  reprise backlog ORDERS --watch
  reprise backlog ORDERS billing --exact --json`,
		Args:              arguments(1, "STREAM"),
		ValidArgsFunction: a.completeNames(2),
	}
	exact := cmd.Flags().Bool("exact", false, "count from the stream: the server's running count can drift")
	watch := cmd.Flags().BoolP("watch", "w", false, "count again and again, until interrupted")
	interval := durationFlag(time.Second)
	cmd.Flags().Var(&interval, "interval", "the time between the counts of --watch")
	a.addJSONFlag(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		if cmd.Flags().Changed("interval") && (!*watch || time.Duration(interval) < shortestInterval) {
			return usagef("--interval goes with --watch, and must be %v or more", shortestInterval)
		}
		return a.connected(ctx, func(js *jetstream.Client) error {
			view := backlogView{app: a, js: js, stream: args[0], consumer: consumerIn(args), exact: *exact, live: *watch}
			if err := view.refresh(ctx); err != nil || !*watch {
				return err
			}
			return view.watch(ctx, time.Duration(interval))
		})
	})
	return cmd
}

// backlogView prints counts, once or again and again.
type backlogView struct {
	*app
	js               *jetstream.Client
	stream, consumer string
	exact, live      bool
	last             *survey.Backlogs
}

// countError is a failure to count. A watch goes on after one, but not after a failure to print.
type countError struct{ error }

func (e countError) Unwrap() error { return e.error }

// watch prints the counts at each interval. It keeps trying through an outage, which is when it is
// needed most.
func (v *backlogView) watch(ctx context.Context, interval time.Duration) error {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		err := v.refresh(ctx)
		if err == nil || ctx.Err() != nil {
			continue
		}
		if _, counting := errors.AsType[countError](err); !counting || errors.Is(err, reprise.ErrClosed) {
			return err
		}
		if v.OutTerminal && !v.json {
			fmt.Fprint(v.Out, clearScreen+v.text(v.last, nil)+"\n")
		}
		v.note(fmt.Sprintf("reprise: no count at %s, trying again: %s", time.Now().UTC().Format(time.RFC3339), errorText(err)))
	}
}

func (v *backlogView) refresh(ctx context.Context) error {
	if v.last != nil && v.js.Conn().Status() == reprise.Reconnecting {
		return countError{reprise.ErrDisconnected} // A request would wait for the link, and say nothing meanwhile.
	}
	now, err := survey.Count(ctx, v.js, v.stream, v.consumer, v.exact)
	if err != nil {
		return countError{err}
	}
	before := v.last
	v.last = now
	if v.json {
		return show.JSON(v.Out, now)
	}
	text := v.text(now, before)
	if v.live && v.OutTerminal {
		text = clearScreen + text
	} else if before != nil {
		text = "\n" + text
	}
	return v.say(text)
}

func (v *backlogView) text(now, before *survey.Backlogs) string {
	var text strings.Builder
	table := show.Table{Columns: []show.Column{{Title: "CONSUMER"}}}
	for _, title := range []string{"UNDELIVERED", "UNACKED", "PARKED", "TOTAL", "DEAD"} {
		table.Columns = append(table.Columns, show.Column{Title: title, Right: true})
	}
	if v.live {
		fmt.Fprintf(&text, "%s at %s\n", plain.Line(v.stream), now.Time.Format(time.RFC3339))
		table.Columns = append(table.Columns, show.Column{Title: "TREND", Right: true})
	}
	orphans := now.Dead
	for _, b := range now.Consumers {
		orphans -= b.Dead
		cells := []string{b.Consumer, number(b.Undelivered), number(b.Unacked), number(b.Parked), number(b.Total), strconv.Itoa(b.Dead)}
		if v.live {
			cells = append(cells, trend(b, now.Time, before))
		}
		table.Add(cells...)
	}
	_ = table.Flush(&text) // Writes to a Builder cannot fail.
	if len(now.Consumers) == 0 {
		fmt.Fprintf(&text, "%s has no consumers.\n", plain.Line(v.stream))
	}
	if v.consumer == "" && orphans > 0 {
		fmt.Fprintf(&text, "Consumers that are gone have left %s. %s\n", plain.Count(orphans, "dead letter"), pointToSummary(v.stream))
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// trend is the change of a consumer's total per second, since the count before.
func trend(b survey.Backlog, at time.Time, before *survey.Backlogs) string {
	if before != nil && at.After(before.Time) {
		for _, was := range before.Consumers {
			if was.Consumer == b.Consumer && was.Total != b.Total {
				return fmt.Sprintf("%+.1f/s", (float64(b.Total)-float64(was.Total))/at.Sub(before.Time).Seconds())
			}
		}
	}
	return blank
}
