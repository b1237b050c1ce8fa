package worker

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
)

func TestWhichDeliveriesAnInfoMustCount(t *testing.T) {
	read := infoRead{infoAnswer: infoAnswer{asked: 100, info: new(jetstream.ConsumerInfo)}}
	read.info.Delivered.Consumer = 7
	for name, tc := range map[string]struct {
		delivery, sequence uint64
		arrived            clock.Instant
		counted            bool
	}{
		"it came before the request, and the info lags": {8, 8, 99, true},
		"it was on its way":                             {7, 7, 101, true},
		"it was sent after the answer":                  {8, 8, 101, false},
		"the stream has removed it":                     {3, 3, 99, false},
	} {
		assert.Equal(t, tc.counted, read.mustCount(&msg.Metadata{ConsumerSeq: tc.delivery, StreamSeq: tc.sequence}, tc.arrived, 3), name)
	}
}
