package ack

import (
	"errors"
	"time"
)

// Permanent marks err as a failure that no retry will cure. The mark survives
// wrapping, and the result matches err for errors.Is. A nil err is marked too.
func Permanent(err error) error {
	if err == nil {
		err = errors.New("permanent failure")
	}
	return &permanentError{err}
}

// RetryAfter marks err as a failure to retry after d, whatever the policy says.
// The mark survives wrapping, and the result matches err for errors.Is. A nil err
// is marked too.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		err = errors.New("retry after " + d.String())
	}
	return &retryAfterError{cause: err, delay: max(d, 0)}
}

// Snooze returns an error that asks for the message again after d without reporting a failure, as when
// an endpoint asks its callers to slow down. A worker does not count the attempt. Outside a worker it
// leads to a delayed NAK, and the server counts the delivery as usual.
//
// The mark survives wrapping, and the result matches reason for errors.Is. reason may be nil.
func Snooze(d time.Duration, reason error) error {
	if reason == nil {
		reason = errors.New("snoozed for " + d.String())
	}
	return &retryAfterError{cause: reason, delay: max(d, 0), snooze: true}
}

// IsSnooze reports whether err is marked by [Snooze]. It reports false if err is also marked by
// [Permanent]. If err is marked by both Snooze and [RetryAfter], the outermost mark counts.
func IsSnooze(err error) bool {
	_, permanent := errors.AsType[*permanentError](err)
	after, marked := errors.AsType[*retryAfterError](err)
	return marked && after.snooze && !permanent
}

// Decide returns the ack that an attempt's result calls for, and the delay if that is a Nak:
//   - If a.Err is nil, the result is Ack.
//   - If a.Err is marked by [Permanent], the result is Term, whatever other marks it has.
//   - Any other error gives Nak, with the delay of its [RetryAfter] or [Snooze], or else with the
//     policy's delay.
//
// A nil policy means [DefaultPolicy].
func Decide(p Policy, a Attempt) (Kind, time.Duration) {
	if a.Err == nil {
		return Ack, 0
	}
	if _, marked := errors.AsType[*permanentError](a.Err); marked {
		return Term, 0
	}
	if after, marked := errors.AsType[*retryAfterError](a.Err); marked {
		return Nak, after.delay
	}
	if p == nil {
		p = DefaultPolicy()
	}
	return Nak, max(p.Delay(a), 0)
}

type permanentError struct{ cause error }

func (e *permanentError) Error() string { return e.cause.Error() }
func (e *permanentError) Unwrap() error { return e.cause }

type retryAfterError struct {
	cause  error
	delay  time.Duration
	snooze bool
}

func (e *retryAfterError) Error() string { return e.cause.Error() }
func (e *retryAfterError) Unwrap() error { return e.cause }
