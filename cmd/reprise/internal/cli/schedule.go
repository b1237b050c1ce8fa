package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
)

const mostAttempts = 10_000

type scheduleFlags struct {
	base, longest  durationFlag
	factor, jitter float64
	delays         durationsFlag
	attempts       int
}

// span is the range in which jitter can put a duration.
type span struct{ least, most time.Duration }

type scheduledAttempt struct {
	Attempt    int   `json:"attempt"`
	MinDelayMs int64 `json:"min_delay_ms"`
	MaxDelayMs int64 `json:"max_delay_ms"`
	MinTotalMs int64 `json:"min_total_ms"`
	MaxTotalMs int64 `json:"max_total_ms"`
}

func (a *app) scheduleCommand() *cobra.Command {
	var f scheduleFlags
	cmd := &cobra.Command{
		Use:   "schedule",
		Short: "Print when a backoff policy makes each attempt",
		Long: `Print the delay before each attempt, and the total time since the first.
It needs no server.

--base, --max, --factor and --jitter are the fields of an ack.Exponential, and
--delays is an ack.Schedule. With none of them it shows the default policy.`,
		Example: `  reprise schedule --base 2s --max 10m --jitter 0.2 --attempts 12
  reprise schedule --delays 10s,1m,1h,1d`,
		Args:              arguments(0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := cmd.Flags()
	flags.Var(&f.base, "base", "the first delay (default 1s)")
	flags.Var(&f.longest, "max", "the longest delay (default 1h)")
	flags.Float64Var(&f.factor, "factor", 2, "the `NUMBER` by which each delay grows")
	flags.Float64Var(&f.jitter, "jitter", 0, "the `SHARE` of a delay, 0 to 1, that is randomly taken off, at most")
	flags.Var(&f.delays, "delays", "each delay in turn, such as 1s,5s,1m; the last repeats")
	flags.IntVarP(&f.attempts, "attempts", "n", 10, "the `NUMBER` of attempts, the first included")
	a.addJSONFlag(cmd)
	exponential := []string{"base", "max", "factor", "jitter"}
	for _, name := range exponential {
		cmd.MarkFlagsMutuallyExclusive("delays", name)
	}
	cmd.RunE = a.run(func(context.Context, []string) error {
		chosen := len(f.delays) > 0
		for _, name := range exponential {
			chosen = chosen || flags.Changed(name)
		}
		if standard, ok := ack.DefaultPolicy().(ack.Exponential); ok && !chosen {
			f.base, f.longest = durationFlag(standard.Base), durationFlag(standard.Max)
			f.factor, f.jitter = cmp.Or(standard.Factor, f.factor), standard.Jitter
		}
		if !flags.Changed("attempts") {
			f.attempts = min(max(f.attempts, len(f.delays)+1), mostAttempts)
		}
		if err := f.check(); err != nil {
			return err
		}
		return a.printSchedule(f)
	})
	return cmd
}

func (f scheduleFlags) check() error {
	switch {
	case f.attempts < 1 || f.attempts > mostAttempts:
		return usagef("--attempts must be from 1 to %d", mostAttempts)
	case f.factor < 1 || math.IsNaN(f.factor) || math.IsInf(f.factor, 0):
		return usagef("--factor must be a number of 1 or more")
	case f.jitter < 0 || f.jitter > 1 || math.IsNaN(f.jitter):
		return usagef("--jitter must be from 0 to 1: a fifth is 0.2")
	}
	return nil
}

// policy returns the policy without its jitter, which gives its longest delays.
func (f scheduleFlags) policy() (_ ack.Policy, description string) {
	if len(f.delays) > 0 {
		return ack.Schedule(f.delays), fmt.Sprintf("Delays of %s; the last repeats.", &f.delays)
	}
	e := ack.Exponential{Base: time.Duration(f.base), Max: time.Duration(f.longest), Factor: f.factor}
	description = fmt.Sprintf("From %s, times %g, up to %s",
		show.Duration(e.Delay(ack.Attempt{N: 1})), f.factor, show.Duration(e.Delay(ack.Attempt{N: math.MaxInt32})))
	if f.jitter > 0 {
		description += fmt.Sprintf(", less up to %.4g%% by chance", 100*f.jitter)
	}
	return e, description + "."
}

func (a *app) printSchedule(f scheduleFlags) error {
	policy, description := f.policy()
	table := show.Table{Columns: []show.Column{{Title: "ATTEMPT", Right: true}, {Title: "DELAY BEFORE IT"}, {Title: "TOTAL"}}}
	var attempts []scheduledAttempt
	var delay, total span
	for n := 1; n <= f.attempts; n++ {
		if n > 1 {
			most := policy.Delay(ack.Attempt{N: n - 1})
			delay = span{onTheWire(float64(most) * (1 - f.jitter)), ack.Clamp(ack.Millis(most))}
			total = span{saturatingSum(total.least, delay.least), saturatingSum(total.most, delay.most)}
		}
		table.Add(strconv.Itoa(n), delay.String(), total.String())
		attempts = append(attempts, scheduledAttempt{
			n, delay.least.Milliseconds(), delay.most.Milliseconds(), total.least.Milliseconds(), total.most.Milliseconds(),
		})
	}
	if a.json {
		return show.JSON(a.Out, attempts)
	}
	if err := a.say(description + "\n"); err != nil {
		return err
	}
	return table.Flush(a.Out)
}

// onTheWire rounds nanoseconds up to milliseconds as a NAK does. It first rounds to microseconds,
// to remove floating-point error.
func onTheWire(nanoseconds float64) time.Duration {
	return ack.Clamp(int64(math.Ceil(math.Round(nanoseconds/1e3) / 1e3)))
}

func saturatingSum(a, b time.Duration) time.Duration { return a + min(b, ack.MaxDelay-a) }

func (s span) String() string {
	least, most := show.Duration(s.least), show.Duration(s.most)
	if s.most == ack.MaxDelay {
		most = "292 years or more"
	}
	if s.least == s.most || least == most {
		return most
	}
	return least + " to " + most
}
