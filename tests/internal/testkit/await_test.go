package testkit_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// failure records why a test would have failed.
type failure struct {
	testing.TB
	text string
}

func (f *failure) Fatalf(format string, args ...any) { f.text = fmt.Sprintf(format, args...) }

func TestAwaitEndsWhenTheConditionIsMet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		testkit.Await(t, "three calls", func() bool { calls++; return calls == 3 })
		testkit.Await(t, "six calls", func() error { calls++; return testkit.Equal(6, calls) })
		assert.Equal(t, 6, calls)
	})
}

func TestAwaitSaysWhatItMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, calls := &failure{TB: t}, 0
		testkit.Await(f, "no calls", func() error { calls++; return testkit.Equal(0, calls) })
		assert.Equal(t, fmt.Sprint("waited in vain for no calls: want 0, got ", calls), f.text)

		testkit.Await(f, "the truth", func() bool { return false })
		assert.Equal(t, "waited in vain for the truth: the condition was still false", f.text)

		testkit.Receive(f, make(chan int))
		assert.Equal(t, "waited in vain for a value from a <-chan int", f.text)
	})
}

// A machine that stands still during a call must not fail the wait.
func TestPollLooksAgainAfterItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		assert.NoError(t, testkit.Poll(time.Second, func() bool { time.Sleep(time.Hour); calls++; return calls == 2 }))
	})
}
