package denial

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestHowManyDenialsAreBelieved(t *testing.T) {
	const tries, never, memberLag = 100, 0, 500 * time.Millisecond
	for name, row := range map[string]struct {
		pause, lag time.Duration
		believed   int
	}{
		"prompt":          {pause: Pause, believed: 2},
		"prompt, at once": {pause: Pause / 10, believed: 11},
		"late":            {pause: memberLag, lag: memberLag, believed: 11},
		"on a slow link":  {pause: Pause, lag: 6 * time.Second, believed: 3},
		"far apart":       {pause: life + time.Second, believed: never},
	} {
		synctest.Test(t, func(t *testing.T) {
			var d Run
			believed := never
			for n := 1; n <= tries && believed == never; n++ {
				asked := time.Now()
				time.Sleep(row.lag)
				if d.Note(asked) {
					believed = n
				}
				time.Sleep(row.pause)
			}
			assert.Equal(t, row.believed, believed, name)
		})
	}
}

func TestAFirstDenialOfUnknownAgeIsDoubted(t *testing.T) {
	assert.False(t, new(Run).Note(time.Time{}))
}
