package wait

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSleepEndsWithItsTimeOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		assert.NoError(t, Sleep(ctx, time.Second))
		assert.Equal(t, time.Second, time.Since(began))
		assert.ErrorIs(t, Sleep(ctx, time.Hour), context.DeadlineExceeded)
		assert.Equal(t, time.Minute, time.Since(began))
	})
}

func TestBroadcastWakesAllWhoWaitAndNoneWhoComeLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var s Signal
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		await := func() error {
			mu.Lock()
			defer mu.Unlock()
			return s.Wait(ctx, &mu)
		}
		var waiters sync.WaitGroup
		for range 3 {
			waiters.Go(func() { assert.NoError(t, await()) })
		}
		synctest.Wait()
		mu.Lock()
		s.Broadcast()
		mu.Unlock()
		waiters.Wait()
		assert.ErrorIs(t, await(), context.DeadlineExceeded)
	})
}
