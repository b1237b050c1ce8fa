package deadletter

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLimiterSpacesEventsAndSavesNoBurst(t *testing.T) {
	t.Parallel()
	for rate, want := range map[float64]time.Duration{100: 90 * time.Millisecond, 0.5: 18 * time.Second, -1: 0, math.Inf(1): 0} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(rate)
			for range 2 {
				began := time.Now()
				for range 10 {
					require.NoError(t, l.wait(t.Context()))
				}
				assert.Equal(t, want, time.Since(began), "rate %v", rate)
				time.Sleep(time.Hour)
			}
		})
	}
}
