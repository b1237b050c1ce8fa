package deadletter_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
)

func TestSettleKeepsWhatItGivesUp(t *testing.T) {
	t.Parallel()
	failure := errors.New("boom")
	for name, row := range map[string]struct {
		result              error
		maxDeliver          int
		full, stopped       bool
		letters             int
		comesBack, reported bool
	}{
		"a success":                         {},
		"a failure":                         {result: failure, comesBack: true},
		"a permanent failure":               {result: ack.Permanent(failure), letters: 1},
		"a permanent failure, a full queue": {result: ack.Permanent(failure), full: true, comesBack: true, reported: true},
		"a failure at MaxDeliver":           {result: failure, maxDeliver: 1, letters: 1},
		"the same during a stop":            {result: failure, maxDeliver: 1, stopped: true, letters: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var cfg deadletter.Config
			if row.full {
				cfg.MaxBytes = 1
			}
			f := setUp(t, natstest.Start(t, nil).URL(), jetstream.StreamConfig{}, &cfg)
			c, err := f.JS.CreateConsumer(t.Context(), "S", jetstream.ConsumerConfig{Durable: "loop", AckWait: time.Hour, MaxDeliver: row.maxDeliver})
			require.NoError(t, err)
			f.publish(&msg.Msg{Subject: "s.a"})
			wait := &jetstream.FetchOptions{MaxWait: patience}
			batch, err := c.Fetch(t.Context(), 1, wait)
			require.NoError(t, err)

			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			if row.stopped {
				stop()
			}
			assert.Equal(t, row.reported, f.q.Settle(ctx, batch[0], ack.Schedule{time.Millisecond}, row.result) != nil)
			assert.ErrorIs(t, f.q.Settle(ctx, batch[0], nil, ack.Permanent(failure)), ack.ErrAlreadyAcked)
			letters, err := f.q.Count(t.Context(), &deadletter.Filter{ErrorContains: "boom"})
			require.NoError(t, err)
			assert.Equal(t, row.letters, letters)
			if row.comesBack {
				batch, err = c.Fetch(t.Context(), 1, wait)
				require.NoError(t, err)
				require.Len(t, batch, 1)
				require.NoError(t, batch[0].Ack())
			}
			idle, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			assert.NoError(t, c.WaitIdle(idle))
		})
	}
}
