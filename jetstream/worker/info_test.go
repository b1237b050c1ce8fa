package worker

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/jetstream"
)

func TestAReadOfTheInfoOutlastsLostRequests(t *testing.T) {
	const limit, lost = 5 * time.Second, time.Hour
	for name, tc := range map[string]struct {
		// delays are those of the answers in turn, and the last one repeats.
		delays             []time.Duration
		requests, answerOf int
		took               time.Duration
	}{
		"a prompt answer": {[]time.Duration{time.Millisecond}, 1, 1, time.Millisecond},
		"an election":     {[]time.Duration{lost, lost, time.Millisecond}, 3, 3, 2*askAgainEvery + time.Millisecond},
		"a slow link":     {[]time.Duration{2 * time.Second}, 3, 1, 2 * time.Second},
		"an outage":       {[]time.Duration{lost}, 7, 0, limit},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			var requests atomic.Int64
			began := time.Now()
			got := firstAnswer(ctx, func(ctx context.Context) infoAnswer {
				n := int(requests.Add(1))
				select {
				case <-time.After(tc.delays[min(n, len(tc.delays))-1]):
					return infoAnswer{info: &jetstream.ConsumerInfo{NumWaiting: n}}
				case <-ctx.Done():
					return infoAnswer{info: new(jetstream.ConsumerInfo), err: ctx.Err()}
				}
			})
			assert.Equal(t, tc.took, time.Since(began), name)
			assert.EqualValues(t, tc.requests, requests.Load(), name)
			assert.Equal(t, tc.answerOf, got.info.NumWaiting, name)
			assert.Equal(t, tc.answerOf == 0, got.err != nil, name)
		})
	}
}
