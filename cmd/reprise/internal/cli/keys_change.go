package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/internal/plain"
	"github.com/reprise-go/reprise/jetstream/retries"
)

// keyChange is the JSON of a pause or a resume. Reason and Waiting describe the key before the
// change, if it was held up.
type keyChange struct {
	Stream    string             `json:"stream"`
	Consumer  string             `json:"consumer"`
	Action    string             `json:"action"`
	Key       string             `json:"key"`
	WasPaused bool               `json:"was_paused"`
	Reason    retries.HoldReason `json:"reason,omitempty"`
	Waiting   int                `json:"waiting"`
	DryRun    bool               `json:"dry_run"`
}

// name names the key for a person.
func (c *keyChange) name() string {
	return fmt.Sprintf("key %s of %s", show.ShellWord(c.Key), consumerPath(c.Stream, c.Consumer))
}

func (a *app) keysPauseCommand() *cobra.Command {
	return a.changeKeyCommand(pauseKey, &cobra.Command{
		Use:   "pause STREAM CONSUMER KEY",
		Short: "Stop all workers from starting messages of a key",
		Long: `Stop all workers from starting messages of a key, until 'reprise keys resume'.
Running calls go on. The key's messages are set aside, and use up no attempt.
The pause survives restarts and deploys.`,
		Example: "  reprise keys pause ORDERS billing acme",
	})
}

func (a *app) keysResumeCommand() *cobra.Command {
	return a.changeKeyCommand(resumeKey, &cobra.Command{
		Use:   "resume STREAM CONSUMER KEY",
		Short: "End the pause of a key, and close its breaker",
		Long: `End the pause of a key, and close its breaker in all workers. Its backlog then
runs within its limits. A retry still waits for its own time, unless
'reprise retries now --key' brings that forward.`,
		Example: "  reprise keys resume ORDERS billing acme",
	})
}

// keyAction carries out a change unless it is a dry run, and returns the text to print.
type keyAction func(context.Context, *retries.Queue, *keyChange) (string, error)

// changeKeyCommand gives a command the arguments, flags and output of a change to one key.
func (a *app) changeKeyCommand(change keyAction, cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = arguments(0, "STREAM", "CONSUMER", "KEY"), a.completeNames(3)
	dryRun := cmd.Flags().Bool("dry-run", false, "say what would be done, and change nothing")
	a.addJSONFlag(cmd)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		c := &keyChange{Stream: args[0], Consumer: args[1], Action: cmd.Name(), Key: args[2], DryRun: *dryRun}
		if c.Key == "" { // A shell variable that is not set must not choose a key.
			return usagef("KEY is empty: the name of the empty key is '~'")
		}
		return a.withKeys(ctx, c.Stream, c.Consumer, func(queue *retries.Queue, held *heldKeys) error {
			if i := slices.IndexFunc(held.Keys, func(k heldKey) bool { return k.Key == c.Key }); i >= 0 {
				c.Reason, c.Waiting = held.Keys[i].Reason, held.Keys[i].Waiting
				c.WasPaused = c.Reason == retries.HeldByPause
			}
			text, err := change(ctx, queue, c)
			switch {
			case err != nil:
				return adviseOnInterrupt(ctx, err, "It may have taken effect. The same command can be run again.")
			case a.json:
				return show.JSON(a.Out, c)
			case c.DryRun:
				text += " Nothing was changed."
			}
			return a.say(text)
		})
	})
	return cmd
}

func pauseKey(ctx context.Context, queue *retries.Queue, c *keyChange) (string, error) {
	if !c.DryRun {
		if err := queue.PauseKey(ctx, c.Key); err != nil {
			return "", err
		}
	}
	switch {
	case c.WasPaused:
		return "The " + c.name() + " is paused already.", nil
	case c.DryRun:
		return "Would pause the " + c.name() + ".", nil
	}
	return "Paused the " + c.name() + ". Calls that are under way go on.", nil
}

func resumeKey(ctx context.Context, queue *retries.Queue, c *keyChange) (_ string, err error) {
	ended, closed := "Would end", "Would close"
	if !c.DryRun {
		ended, closed = "Ended", "Closed"
		if c.WasPaused, err = queue.ResumeKey(ctx, c.Key); err != nil {
			return "", err
		}
		if err := queue.CloseBreaker(ctx, c.Key); err != nil {
			return "", fmt.Errorf("the key is not paused now, but its breaker may be open: %w", err)
		}
	}
	// The list of held keys may not show an open breaker: a pause hides it, and a worker's report
	// may be late. Hence "if open".
	switch {
	case c.WasPaused:
		return fmt.Sprintf("%s the pause of the %s, with %s waiting. %s its breaker too, if open.",
			ended, c.name(), plain.Count(c.Waiting, "message"), closed), nil
	case c.Reason == retries.HeldByBreaker:
		return fmt.Sprintf("%s the breaker of the %s, with %s waiting. It was not paused.", closed, c.name(), plain.Count(c.Waiting, "message")), nil
	case c.Reason != "":
		return fmt.Sprintf("The %s was not paused: it waits for its %s. %s its breaker, if open.", c.name(), c.Reason, closed), nil
	}
	return fmt.Sprintf("The %s was not paused, nor listed as held up. %s its breaker, if open.", c.name(), closed), nil
}
