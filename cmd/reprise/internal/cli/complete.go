package cli

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/jetstream"
)

// completionTime is as long as a shell may hang on a tab.
const completionTime = 2 * time.Second

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete)) // It fails only for a misspelt name.
}

// harmless leaves out the names that a shell should not be given to show.
func harmless(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return show.Line(name) != name })
}

// completeNames completes a stream's name and, once there is one, a consumer's. It
// offers nothing beyond so many arguments.
func (a *app) completeNames(arguments int) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if len(args) >= arguments {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTime)
		defer cancel()
		err := a.connected(ctx, func(js *jetstream.Client) (err error) {
			if len(args) == 0 {
				names, err = collect(js.StreamNames(ctx, nil))
			} else {
				names, err = collect(js.ConsumerNames(ctx, args[0]))
			}
			return err
		})
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return harmless(names), cobra.ShellCompDirectiveNoFileComp
	}
}

func collect[T any](list iter.Seq2[T, error]) (items []T, _ error) {
	for item, err := range list {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
