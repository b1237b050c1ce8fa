package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
)

// The exit codes. Scripts rely on them.
const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitProblems    = 3
	exitInterrupted = 130
)

// errProblems ends a check that has printed the problems it found.
var errProblems = errors.New("problems found")

// usageError is a fault of the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// advisedError is an error that comes with what to do about it.
type advisedError struct {
	error
	advice string
}

func (e advisedError) Unwrap() error { return e.error }

// exit reports how a command ended, and returns its exit code.
func (a *app) exit(ctx context.Context, cmd *cobra.Command, err error) int {
	_, usage := errors.AsType[usageError](err)
	code, next := exitFailed, ""
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errProblems):
		return exitProblems
	case onlyUnread(err):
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
		a.note(show.Line(next))
	}
	return code
}

// onlyUnread reports that all that went wrong is that the output's reader has gone,
// as head does once it has enough. That needs no message.
func onlyUnread(err error) bool {
	if several, ok := err.(interface{ Unwrap() []error }); ok {
		return !slices.ContainsFunc(several.Unwrap(), func(err error) bool { return !onlyUnread(err) })
	}
	write, ok := errors.AsType[*fs.PathError](err)
	return ok && errors.Is(write, syscall.EPIPE)
}

// operatorsWords drops the library's prefixes, and calls its settings by their flags.
var operatorsWords = strings.NewReplacer(
	"reprise: ", "", "jetstream: ", "", "deadletter: ", "", "worker: ", "", "\n", "; ",
	"Auth.CredsFile", "the credentials file", "Auth.User", "--user", "Auth.Password", "--password",
	"TLS.CAFile", "--tlsca", "TLS.CertFile", "--tlscert", "TLS.KeyFile", "--tlskey", "TLS.HandshakeFirst", "--tlsfirst",
)

func errorText(err error) string { return show.Line(operatorsWords.Replace(err.Error())) }

// advice says what to do about an error, if that is known.
func advice(err error) string {
	if advised, ok := errors.AsType[advisedError](err); ok {
		return advised.advice
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "Give the certificate of the server's authority with --tlsca, and reach the server by a name in its certificate."
	}
	for _, known := range []struct {
		err    error
		advice string
	}{
		{reprise.ErrAuthorization, "Check the credentials: --creds, --nkey, --token, --user with --password, or those of the context."},
		{reprise.ErrAuthExpired, "Get new credentials, and give them with --creds."},
		{reprise.ErrPermission, "Ask for that permission. If it concerns an inbox, give the prefix that you may use with --inbox-prefix."},
		{reprise.ErrTLSUnavailable, "Check the port, or leave out tls:// and the TLS settings."},
		{reprise.ErrInvalidURL, "A server looks like nats://host:4222. It comes from --server, NATS_URL or the context."},
		{fs.ErrNotExist, "Check the path. It comes from a flag, a NATS_ variable or the context."},
		{reprise.ErrNoServers, "Check that the server runs, or name another with --server, NATS_URL or --context."},
		{jetstream.ErrNotEnabled, "Check that the account has JetStream. From a leaf node or another account, give --js-domain or --js-api-prefix."},
		{jetstream.ErrUnavailable, "JetStream has no leader just now. Try again in a moment."},
		{jetstream.ErrStreamNotFound, "Names are case-sensitive. 'nats stream ls' lists the streams."},
		{jetstream.ErrConsumerNotFound, "Names are case-sensitive. 'reprise backlog STREAM' lists a stream's consumers."},
		{deadletter.ErrLetterNotFound, "'reprise dlq list STREAM' shows the IDs. A letter that fails again after a replay has a new one."},
		{deadletter.ErrNoRetryStream, "Those letters are kept. --republish sends them to every consumer of their subjects."},
		{deadletter.ErrUnknownVersion, adviceOnUnreadable},
		{deadletter.ErrDamaged, adviceOnUnreadable},
		{context.DeadlineExceeded, "The server did not answer in time. Try again, or allow more with --timeout."},
	} {
		if errors.Is(err, known.err) {
			return known.advice
		}
	}
	return ""
}
