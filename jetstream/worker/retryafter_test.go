package worker

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/ack"
)

func TestParseRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // It is midnight on 1 January 2000.
		for value, want := range map[string]time.Duration{
			"0": 0, " 120 ": 2 * time.Minute, "007": 7 * time.Second,
			"0.75": 750 * time.Millisecond, "120.0": 2 * time.Minute, ".5": 500 * time.Millisecond, "2.": 2 * time.Second,
			"0.30000000000000004441": 300 * time.Millisecond, "9223372036.8547758": ack.MaxDelay,
			"9223372036": 9223372036 * time.Second, "9223372037": ack.MaxDelay, "99999999999999999999": ack.MaxDelay,
			"Sat, 01 Jan 2000 01:00:00 GMT":    time.Hour,
			"Saturday, 01-Jan-00 01:00:00 GMT": time.Hour,
			"Sat Jan  1 01:00:00 2000":         time.Hour,
			"Fri, 31 Dec 1999 23:00:00 GMT":    0,
			"Fri, 31 Dec 9999 23:00:00 GMT":    ack.MaxDelay,
		} {
			got, ok := ParseRetryAfter(value)
			assert.True(t, ok, value)
			assert.Equal(t, want, got, value)
		}
		for _, value := range []string{"", " ", "-1", "+1", ".", "1.2.3", "1,5", "1e3", "NaN", "0x10", "1s", "1m", "1 2", "Sat, 01 Jan 2000"} {
			_, ok := ParseRetryAfter(value)
			assert.False(t, ok, value)
		}
	})
}
