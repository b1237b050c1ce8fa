package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/retries"
)

// refusalError is why a request, or a part of a page, is not served.
type refusalError struct {
	Status        int
	Title, Detail string
}

func (r *refusalError) Error() string { return r.Detail }

func notFound(detail string) *refusalError {
	return &refusalError{http.StatusNotFound, "Not found", detail}
}

func badRequest(format string, args ...any) *refusalError {
	return &refusalError{http.StatusBadRequest, "That cannot be done", fmt.Sprintf(format, args...)}
}

var errOffline = &refusalError{http.StatusServiceUnavailable, "NATS is unreachable", "The console has no link to NATS, so nothing was done."}

// refusalOf puts any error into words for a page.
func refusalOf(err error) *refusalError {
	if refusal, ok := errors.AsType[*refusalError](err); ok {
		return refusal
	}
	switch words := describe(err); {
	case isGone(err):
		return notFound("It does not exist, or not any more: " + words + ".")
	case errors.Is(err, reprise.ErrInvalidSubject), errors.Is(err, reprise.ErrInvalidName), errors.Is(err, jetstream.ErrInvalidConfig):
		return badRequest("The filter cannot be used: %s.", words)
	case errors.Is(err, reprise.ErrPermission):
		return &refusalError{http.StatusBadGateway, "NATS refuses", "The console's NATS user lacks a permission: " + words + "."}
	case jetstream.IsTransient(err):
		return &refusalError{http.StatusServiceUnavailable, "NATS does not answer", "This cannot be read just now: " + words + "."}
	default:
		return &refusalError{http.StatusBadGateway, "That cannot be read", "This cannot be read: " + words + "."}
	}
}

// isGone reports whether err says that a stream, a consumer or a message does not exist.
func isGone(err error) bool {
	return errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrConsumerNotFound) || isMessageGone(err)
}

func isMessageGone(err error) bool {
	return errors.Is(err, deadletter.ErrLetterNotFound) || errors.Is(err, retries.ErrRetryNotFound)
}

// isUnreadable reports whether err is about stored messages that could not be decoded, and not
// about a transient failure.
func isUnreadable(err error) bool {
	return (errors.Is(err, deadletter.ErrDamaged) || errors.Is(err, deadletter.ErrUnknownVersion)) && !jetstream.IsTransient(err)
}

func isTooLate(err error) bool { return errors.Is(err, retries.ErrTooLate) }

// without returns err with the joined parts that match removed. err may be nil.
func without(err error, matches func(error) bool) error {
	// Only take apart the result of errors.Join. An error with several %w also has parts, but has
	// its own text between them.
	joined, ok := err.(interface{ Unwrap() []error })
	if ok && errors.Join(joined.Unwrap()...).Error() == err.Error() {
		var rest []error
		for _, part := range joined.Unwrap() {
			rest = append(rest, without(part, matches))
		}
		return errors.Join(rest...)
	}
	if err == nil || matches(err) {
		return nil
	}
	return err
}

var errorRewriter = strings.NewReplacer("reprise: ", "", "jetstream: ", "", "deadletter: ", "", "retries: ", "", context.DeadlineExceeded.Error(), "no answer in time")

// describe returns an error's text for a person who does not know the library's packages, or "" for nil.
func describe(err error) string {
	if err == nil {
		return ""
	}
	// A joined error may repeat its cause on a line of its own.
	parts := slices.CompactFunc(strings.Split(errorRewriter.Replace(err.Error()), "\n"), func(a, b string) bool {
		return strings.HasSuffix(a, b) || strings.HasSuffix(b, a)
	})
	return clip(strings.Join(parts, "; "), 1000)
}

func (v *visit) showRefusal(r *refusalError) {
	v.status = r.Status
	render(v, "refusal", page[*refusalError]{frame: frame{Title: r.Title}, Data: r})
}
