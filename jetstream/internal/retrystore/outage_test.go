package retrystore

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAfterSilenceOneWriteAtATimeIsTried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var o outage
		var tried int
		write := func(result error) error {
			return o.guard(func() error { tried++; return result })
		}
		assert.ErrorIs(t, write(ErrNoRoom), ErrNoRoom)
		assert.ErrorIs(t, write(context.DeadlineExceeded), context.DeadlineExceeded)
		assert.ErrorIs(t, write(nil), context.DeadlineExceeded)
		assert.Equal(t, 2, tried)

		time.Sleep(outageBackoff + 1)
		assert.NoError(t, o.guard(func() error {
			assert.Error(t, write(nil), "while the probe is under way")
			return nil
		}))
		assert.NoError(t, write(nil))
		assert.Equal(t, 3, tried)
	})
}
