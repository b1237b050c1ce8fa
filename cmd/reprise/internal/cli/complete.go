package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/internal/plain"
	"github.com/reprise-go/reprise/internal/survey"
	"github.com/reprise-go/reprise/jetstream"
)

// completionTime is the longest that tab completion may block the shell.
const completionTime = 2 * time.Second

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete)) // It fails only for a misspelt name.
}

// printable drops the names that contain characters which are unsafe to show in a shell.
func printable(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return plain.Line(name) != name })
}

// completeNames completes the arguments STREAM, CONSUMER and KEY, each once those before it are
// there. It completes at most the given number of arguments.
func (a *app) completeNames(arguments int) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if len(args) >= arguments {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTime)
		defer cancel()
		err := a.connected(ctx, func(js *jetstream.Client) (err error) {
			switch len(args) {
			case 0:
				names, err = survey.Names(js.StreamNames(ctx, nil))
			case 1:
				names, err = survey.Names(js.ConsumerNames(ctx, args[0]))
			default:
				names, err = heldKeyNames(ctx, js, args[0], args[1])
			}
			return err
		})
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return printable(names), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeFlagAfter completes a flag's value as if it were the next argument: a stream after 0
// arguments, a consumer after 1 and a key after 2.
func (a *app) completeFlagAfter(arguments int) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, begun string) ([]string, cobra.ShellCompDirective) {
		if len(args) != arguments {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.completeNames(arguments+1)(cmd, args, begun)
	}
}

func heldKeyNames(ctx context.Context, js *jetstream.Client, stream, consumer string) (names []string, _ error) {
	queue, err := survey.Retries(ctx, js, stream, consumer)
	if err != nil {
		return nil, err
	}
	keys, _, err := queue.HeldKeys(ctx)
	for _, k := range keys {
		names = append(names, k.Key)
	}
	return names, err
}
