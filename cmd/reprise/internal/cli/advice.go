package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/plain"
	"github.com/reprise-go/reprise/internal/survey"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/retries"
)

// advisedError is an error that comes with what to do about it.
type advisedError struct {
	error
	advice string
}

func (e advisedError) Unwrap() error { return e.error }

// adviseOnInterrupt adds advice to the error of a command that has been interrupted.
func adviseOnInterrupt(ctx context.Context, err error, advice string) error {
	if err != nil && ctx.Err() != nil {
		return advisedError{err, advice}
	}
	return err
}

// adviseOnUnreadable adds advice to an error about unreadable records, unless the error already has
// advice.
func adviseOnUnreadable(err error, onDamage string) error {
	if unreadable(err) && advice(err) == "" {
		return advisedError{err, "A later release of reprise reads later formats. " + onDamage}
	}
	return err
}

const adviceOnRetryIDs = "A retry gets a new ID when it falls due or fails again. --seq finds it by its message's sequence."

// advice says what to do about an error, if that is known.
func advice(err error) string {
	if advised, ok := errors.AsType[advisedError](err); ok {
		return advised.advice
	}
	if unknown, ok := errors.AsType[*survey.UnknownConsumerError](err); ok {
		return nameConsumers(unknown)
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
		{jetstream.ErrNoLeader, "A leader is being elected. Try again in a moment."},
		{jetstream.ErrStreamNotFound, "Names are case-sensitive. 'nats stream ls' lists the streams."},
		{deadletter.ErrLetterNotFound, "'reprise dlq list STREAM' shows the IDs. A letter that fails again after a replay has a new one."},
		{deadletter.ErrNoRetryStream, "Those letters are kept. --republish sends them to every consumer of their subjects."},
		{retries.ErrRetryNotFound, adviceOnRetryIDs},
		{retries.ErrTooLate, "What was not cancelled runs or has run. If it fails again, it comes back under a new ID and can be cancelled then."},
		{retries.ErrNoKeys, "Keys come from a worker's Config.Key. To hold the whole consumer, use 'nats consumer pause'."},
		{context.DeadlineExceeded, "The server did not answer in time. Try again, or allow more with --timeout."},
	} {
		if errors.Is(err, known.err) {
			return known.advice
		}
	}
	return ""
}

// nameConsumers lists a stream's consumers, as advice for an unknown consumer name.
func nameConsumers(e *survey.UnknownConsumerError) string {
	names := strings.Join(e.Nearest, ", ")
	switch {
	case !e.Listed:
		return "Names are case-sensitive. The stream's consumers could not be listed."
	case e.Total == 0:
		return e.Stream + " has no consumers."
	case e.Total > len(e.Nearest):
		return fmt.Sprintf("%s has %d consumers, among them: %s. 'nats consumer ls' lists all.", e.Stream, e.Total, names)
	}
	return fmt.Sprintf("%s has %s: %s.", e.Stream, plain.Count(e.Total, "consumer"), names)
}
