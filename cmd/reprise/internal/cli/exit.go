package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise/internal/plain"
)

// The exit codes. Scripts rely on them.
const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitProblems    = 3
	exitInterrupted = 130
)

// errProblems is returned by a check that has already printed the problems it found.
var errProblems = errors.New("problems found")

// usageError is an error in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exit reports how a command ended, and returns its exit code.
func (a *app) exit(ctx context.Context, cmd *cobra.Command, err error) int {
	_, usage := errors.AsType[usageError](err)
	code, next := exitFailed, ""
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errProblems):
		return exitProblems
	case onlyBrokenPipe(err):
		return exitFailed
	case usage || !a.started:
		code, next = exitUsage, fmt.Sprintf("See '%s --help'.", cmd.CommandPath())
	case ctx.Err() != nil:
		code = exitInterrupted
		if advised, ok := errors.AsType[advisedError](err); ok {
			next = advised.advice
		}
		if errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx)) {
			err = errors.New("interrupted")
		}
	default:
		next = advice(err)
	}
	a.note("reprise: " + errorText(err))
	if next != "" {
		a.note(plain.Line(next))
	}
	return code
}

// onlyBrokenPipe reports whether the only error is that the output's reader has gone, as head does
// once it has enough. That needs no message.
func onlyBrokenPipe(err error) bool {
	if several, ok := err.(interface{ Unwrap() []error }); ok {
		return !slices.ContainsFunc(several.Unwrap(), func(err error) bool { return !onlyBrokenPipe(err) })
	}
	write, ok := errors.AsType[*fs.PathError](err)
	return ok && errors.Is(write, syscall.EPIPE)
}

// errorRewriter removes the library's prefixes from an error's text, and replaces the names of its
// settings with those of the flags.
var errorRewriter = strings.NewReplacer(
	"reprise: ", "", "jetstream: ", "", "deadletter: ", "", "retries: ", "", "worker: ", "", "\n", "; ",
	"Auth.CredsFile", "the credentials file", "Auth.User", "--user", "Auth.Password", "--password",
	"TLS.CAFile", "--tlsca", "TLS.CertFile", "--tlscert", "TLS.KeyFile", "--tlskey", "TLS.HandshakeFirst", "--tlsfirst",
)

func errorText(err error) string { return plain.Line(errorRewriter.Replace(err.Error())) }
