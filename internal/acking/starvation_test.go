package acking

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/wire"
)

func TestWhatStarvesTheServersTimer(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		body        string
		gap, pause  time.Duration // The pause follows every tenth ack.
		wantStarved bool
	}{
		"a steady flow":        {delayed(time.Second), 9 * ms, 0, true},
		"a delay as text":      {"-NAK 1s", ms, 0, true},
		"a slow flow":          {delayed(time.Second), 10 * ms, 0, false},
		"bursts":               {delayed(time.Second), ms, 40 * ms, false},
		"a flow of plain NAKs": {"-NAK", ms, 0, false},
		"a flow of TERMs":      {"+TERM why", ms, 0, false},
	} {
		var w nakWatch
		at := clock.Instant(1)
		for i := range 500 {
			if at = at.Add(row.gap); i%10 == 0 {
				at = at.Add(row.pause)
			}
			w.Deliver(&wire.Frame{Body: []byte(row.body)}, at)
		}
		assert.Equal(t, row.wantStarved, w.longestRun().Starves(), name)
	}
}
