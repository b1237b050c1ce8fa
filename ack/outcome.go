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
	return &retryAfterError{err, max(d, 0)}
}

// Decide returns the answer that an attempt's result calls for, and the delay if
// that is a NAK. No error is an Ack. An error marked Permanent is a Term, even if
// it is marked RetryAfter too. Any other is a Nak, with the delay of its
// RetryAfter or else the policy's. A nil policy means DefaultPolicy.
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
	cause error
	delay time.Duration
}

func (e *retryAfterError) Error() string { return e.cause.Error() }
func (e *retryAfterError) Unwrap() error { return e.cause }
