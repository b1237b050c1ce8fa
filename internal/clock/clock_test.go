package clock

import (
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSumSaturates(t *testing.T) {
	t.Parallel()
	const most, least = math.MaxInt64, math.MinInt64
	for _, c := range [][3]time.Duration{
		{2, -3, -1}, {most, 0, most}, {most, 1, most}, {most, most, most}, {least, -1, least}, {least, least, least}, {most, least, -1},
	} {
		assert.Equal(t, c[2], Sum(c[0], c[1]), "%d + %d", c[0], c[1])
	}
	assert.Equal(t, Never, Instant(1).Add(most))
}

func TestClockConverts(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := Start()
		first := c.Now()
		assert.Positive(t, first)
		time.Sleep(time.Second)
		assert.Equal(t, time.Second, c.Now().Sub(first))
		assert.Equal(t, c.Now(), c.At(time.Now()))
		assert.Zero(t, time.Since(c.Time(c.Now())))
	})
}

func TestAlarmRingsAtTheEarliestInstant(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var (
			mu    sync.Mutex
			alarm Alarm
			rings []time.Duration
		)
		c := Start()
		start := c.Now()
		alarm = NewAlarm(c, func() {
			mu.Lock()
			defer mu.Unlock()
			alarm.Clear()
			rings = append(rings, c.Now().Sub(start))
		})
		pass := func(d time.Duration) {
			mu.Unlock()
			time.Sleep(d)
			mu.Lock()
		}

		mu.Lock()
		defer mu.Unlock()
		alarm.Clear()
		alarm.Set(Never)
		assert.False(t, alarm.IsSet())
		for _, at := range []time.Duration{30, 10, 20} {
			alarm.Set(start.Add(at))
		}
		assert.True(t, alarm.IsSet())
		pass(100)
		alarm.Set(start.Add(150))
		alarm.Clear()
		pass(100)
		alarm.Set(start.Add(250))
		pass(100)
		assert.Equal(t, []time.Duration{10, 250}, rings)
	})
}
