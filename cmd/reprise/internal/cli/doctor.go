package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/internal/plain"
	"github.com/reprise-go/reprise/internal/survey"
	"github.com/reprise-go/reprise/jetstream"
)

// proseWidth is the greatest width at which sentences are wrapped.
const proseWidth = 100

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor STREAM [CONSUMER]",
		Short: "Find what delays or loses retries, and name the cure",
		Long: `Check a consumer, or each of a stream's, for the settings and states that delay
or lose retries, and count the dead letters. It changes nothing, and exits with 3
if it finds a problem.`,
		Example: `  reprise doctor ORDERS
  reprise doctor ORDERS billing --ignore max-age,drift`,
		Args:              arguments(1, "STREAM"),
		ValidArgsFunction: a.completeNames(2),
	}
	kinds := cmd.Flags().StringSlice("ignore", nil, "`KINDS` of problem that you accept, separated by commas")
	a.addJSONFlag(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		ignore := make(map[string]bool)
		for _, kind := range *kinds {
			ignore[strings.TrimSpace(kind)] = true
		}
		return a.connected(ctx, func(js *jetstream.Client) error {
			checkup, err := survey.Examine(ctx, js, args[0], consumerIn(args), ignore)
			if err != nil {
				return err
			}
			return a.printCheckup(checkup)
		})
	})
	return cmd
}

// consumerIn returns the optional consumer of STREAM [CONSUMER], or "".
func consumerIn(args []string) string { return strings.Join(args[1:], "") }

func (a *app) printCheckup(checkup *survey.Checkup) (err error) {
	var text strings.Builder
	const indent = "    "
	width, problems := min(cmp.Or(a.Width, proseWidth), proseWidth), 0
	for _, d := range checkup.Consumers {
		verdict := "ok"
		if problems += len(d.Problems); len(d.Problems) > 0 {
			verdict = plain.Count(len(d.Problems), "problem")
		}
		fmt.Fprintf(&text, "%s: %s\n", consumerPath(checkup.Stream, d.Consumer), verdict)
		for _, p := range d.Problems {
			severity := "warning"
			if p.Unsafe {
				severity = "UNSAFE"
			}
			fmt.Fprintf(&text, "  %s %s\n", severity, p.Kind)
			text.WriteString(indent + show.Wrap("Found: "+p.Detail+".", indent, width) + "\n")
			text.WriteString(indent + show.Wrap("Cure: "+p.Cure+".", indent, width) + "\n")
		}
		for _, u := range d.Unchecked {
			fmt.Fprintf(&text, "  not checked for %s: %s\n", u.Kind, plain.Line(u.Reason))
		}
		if d.Dead > 0 {
			fmt.Fprintf(&text, "  %s\n", plain.Count(d.Dead, "dead letter"))
		}
		text.WriteString("\n")
	}
	for _, u := range checkup.Unchecked {
		fmt.Fprintf(&text, "%s: not checked for %s: %s\n", plain.Line(checkup.Stream), u.Kind, plain.Line(u.Reason))
	}
	if checkup.Dead > 0 {
		fmt.Fprintf(&text, "%s has %s. %s\n", plain.Line(checkup.Stream), plain.Count(checkup.Dead, "dead letter"), pointToSummary(checkup.Stream))
	}
	fmt.Fprintf(&text, "%s in %s.", plain.Count(problems, "problem"), plain.Count(len(checkup.Consumers), "consumer"))

	if a.json {
		err = show.JSON(a.Out, checkup)
	} else {
		err = a.say(text.String())
	}
	if err == nil && problems > 0 {
		return errProblems
	}
	return err
}
