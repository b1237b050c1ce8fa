package testkit

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// Patience bounds a wait for something that must happen, on a busy machine too.
// It is no measure of speed: what takes longer has stalled.
const Patience = 30 * time.Second

// A Condition is met when it returns true, or a nil error. An error can say what is still amiss.
type Condition interface {
	func() bool | func() error
}

var errNotMet = errors.New("the condition was still false")

// Await polls until the condition is met. After [Patience] it fails the test, with the
// words "waited in vain for", then what, and the condition's last error.
func Await[C Condition](tb testing.TB, what string, condition C) {
	tb.Helper()
	if err := Poll(Patience, condition); err != nil {
		tb.Fatalf("waited in vain for %s: %v", what, err)
	}
}

// Poll calls the condition until it is met, and then returns nil. If a call that began after the
// limit is not met either, Poll returns its error. The calls run on the caller's goroutine, so a
// condition may fail the test and set the caller's variables.
func Poll[C Condition](limit time.Duration, condition C) error {
	for began := time.Now(); ; {
		waited := time.Since(began)
		if err := check(condition); err == nil || waited >= limit {
			return err
		}
		// A short wait ends promptly, and a long one does not load the server.
		time.Sleep(min(max(waited/8, time.Millisecond), 20*time.Millisecond))
	}
}

func check[C Condition](condition C) error {
	if met, ok := any(condition).(func() bool); ok {
		if met() {
			return nil
		}
		return errNotMet
	}
	return any(condition).(func() error)()
}

// Equal is for conditions. It returns an error that shows both values, unless they are equal.
func Equal[T any](want, got T) error {
	if assert.ObjectsAreEqual(want, got) {
		return nil
	}
	return fmt.Errorf("want %+v, got %+v", want, got)
}

// Receive returns the next value of a channel. After [Patience] it fails the test.
func Receive[T any](tb testing.TB, ch <-chan T) (value T) {
	tb.Helper()
	select {
	case value = <-ch:
	case <-time.After(Patience):
		tb.Fatalf("waited in vain for a value from a %T", ch)
	}
	return value
}
