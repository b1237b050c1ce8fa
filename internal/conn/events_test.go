package conn

import (
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

// A panic unwinds in the same way, and so does a failed assertion in a user's test.
func TestACallbackThatUnwindsLeavesTheLockSound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(Conn)
		c.events.deliver = func(Event) { runtime.Goexit() }
		c.Emit(Event{Kind: EventConnected})
		synctest.Wait()
		assert.True(t, c.events.mu.TryLock())
	})
}
