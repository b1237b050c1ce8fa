// Package cli holds the commands of reprise: their flags, output and exit codes.
package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/internal/version"
)

// app is one run of the command.
type app struct {
	Env
	connection connectionFlags
	json       bool
	// started is set once the command line has been accepted.
	started bool
}

// Run runs a command line, and returns the exit code. The end of ctx is an interrupt.
func Run(ctx context.Context, args []string, env Env) int {
	a := &app{Env: env}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // For nil, cobra would read os.Args.
	cmd, err := root.ExecuteContextC(ctx)
	return a.exit(ctx, cmd, err)
}

func (a *app) rootCommand() *cobra.Command {
	root := group("reprise", "Look after the retries and dead letters of JetStream consumers")
	root.Long = `reprise looks after the retries and the dead letters of JetStream consumers.
For streams, consumers and accounts in general there is the nats command, whose
flags, environment variables and saved contexts also work here.`
	root.Version = version.Module()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetVersionTemplate("reprise {{.Version}}\n")
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.Err)
	a.addConnectionFlags(root)
	root.AddCommand(a.backlogCommand(), a.consoleCommand(), a.demoCommand(), a.doctorCommand(), a.dlqCommand(), a.keysCommand(), a.retriesCommand(), a.scheduleCommand())
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Args, completion.RunE = nil, runGroup
	}
	return root
}

// group returns a command that only holds others.
func group(name, short string) *cobra.Command {
	return &cobra.Command{Use: name, Short: short, Args: cobra.ArbitraryArgs, RunE: runGroup, SuggestionsMinimumDistance: 2}
}

// runGroup refuses an unknown command, which cobra would answer with help and success.
func runGroup(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return usagef("unknown command %q: did you mean %q?", args[0], near[0])
	}
	return usagef("unknown command %q", args[0])
}

// action is the work of a command.
type action func(ctx context.Context, args []string) error

// run adapts an action to cobra. Any error from before the action starts counts as a usage error.
func (a *app) run(do action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		a.started = true
		return do(cmd.Context(), args)
	}
}

// arguments returns a check that the required arguments are there, followed by at most optional
// more.
func arguments(optional int, required ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(required) {
			return usagef("%s is missing", required[len(args)])
		}
		if extra := args[len(required):]; len(extra) > optional {
			return usagef("unexpected argument %q", extra[optional])
		}
		return nil
	}
}

func (a *app) addJSONFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&a.json, "json", "j", false, "print JSON")
}

// say writes a result.
func (a *app) say(text string) error {
	_, err := io.WriteString(a.Out, text+"\n")
	return err
}

// note writes a remark to standard error, so that it does not mix with results.
func (a *app) note(text string) {
	fmt.Fprintln(a.Err, text)
}
