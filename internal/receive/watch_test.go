package receive

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyLongGapsBetweenPullsHideADeletion(t *testing.T) {
	w := deletionWatch{tolerance: 10}
	w.note(true, 100)
	assert.False(t, w.gapAfter(100, 1000), "a pull is open")

	w.note(false, 1000)
	w.note(true, 1010)
	assert.False(t, w.gapAfter(100, 2000), "a short gap")

	w.note(false, 2000)
	assert.False(t, w.gapAfter(100, 2010))
	assert.True(t, w.gapAfter(100, 2011), "a gap that lasts")
	assert.False(t, w.gapAfter(2500, 2510), "what was known since")
	w.note(true, 3000)
	assert.True(t, w.gapAfter(100, 4000), "a gap that has ended")
	assert.False(t, w.gapAfter(2995, 4000))

	w.interrupt()
	w.note(true, 4001)
	assert.True(t, w.gapAfter(3500, 4002), "a broken link may have been dead for long")
}
