package retrystore

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestServerClockKeepsTheTightestBoundUntilAClockJumps(t *testing.T) {
	at := time.UnixMilli
	var c ServerClock
	assert.Equal(t, at(5), c.At(at(5)))

	c.Observe(at(120_004), at(0), at(10)) // The server is 120 s ahead.
	assert.Equal(t, at(121_004), c.At(at(1000)))
	c.Observe(at(122_900), at(2000), at(3000))
	assert.Equal(t, at(124_004), c.At(at(4000)), "a slow answer changes nothing")
	c.Observe(at(125_001), at(5000), at(5002))
	assert.Equal(t, at(126_001), c.At(at(6000)), "a quick one is tighter")
	c.Observe(at(200_000), at(7000), at(7002))
	assert.Equal(t, at(201_000), c.At(at(8000)), "a jump forward")
	c.Observe(at(9000), at(9000), at(9002))
	assert.Equal(t, at(10_000), c.At(at(10_000)), "a jump back")
}

func TestWaitForATimeOfTheServerIsNeverTooShort(t *testing.T) {
	at := time.UnixMilli
	var c ServerClock
	assert.Equal(t, time.Second, c.Until(at(1005), at(5)))

	c.Observe(at(120_004), at(0), at(10)) // The server is 120 s ahead.
	assert.Equal(t, 1006*time.Millisecond, c.Until(at(122_000), at(1000)))
	c.Observe(at(122_001), at(2000), at(3000))
	assert.Equal(t, 1006*time.Millisecond, c.Until(at(125_000), at(4000)), "an answer that is slow to come back changes nothing")
	c.Observe(at(125_001), at(5000), at(5002))
	assert.Equal(t, 1001*time.Millisecond, c.Until(at(127_000), at(6000)), "a quick one is tighter")
	c.Observe(at(9000), at(9000), at(9002))
	assert.Equal(t, 1002*time.Millisecond, c.Until(at(11_000), at(10_000)), "a jump back")
}
