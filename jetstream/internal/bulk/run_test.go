package bulk

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

var errBroken = errors.New("broken")

func after(d time.Duration, result error) func(context.Context) error {
	return func(ctx context.Context) error {
		time.Sleep(d)
		return errors.Join(result, ctx.Err())
	}
}

func TestTasksAreBoundedAndReportedInOrder(t *testing.T) {
	for size, want := range map[int]int32{1: maxTasks, maxBytes / 4: 4, 2 * maxBytes: 1} {
		synctest.Test(t, func(t *testing.T) {
			var done []uint64
			var running atomic.Int32
			var most int32
			run := Run{OnDone: func(id uint64) { done = append(done, id) }}
			for id := range uint64(1000) {
				require.True(t, run.Go(t.Context(), id, size, func(context.Context) error {
					running.Add(1)
					defer running.Add(-1)
					time.Sleep(time.Second - time.Duration(id%7))
					return nil
				}))
				synctest.Wait()
				most = max(most, running.Load())
			}
			n, err := run.Wait()
			require.NoError(t, err)
			assert.Equal(t, 1000, n)
			assert.Len(t, done, 1000)
			assert.IsIncreasing(t, done)
			assert.Equal(t, want, most)
		})
	}
}

func TestAFaultThatAllWouldMeetIsMetOnce(t *testing.T) {
	var run Run
	assert.True(t, run.Go(t.Context(), 1, 0, after(0, errBroken)))
	assert.False(t, run.Go(t.Context(), 2, 0, after(0, errBroken)))
	n, err := run.Wait()
	assert.Zero(t, n)
	assert.ErrorIs(t, err, errBroken)
}

func TestTheFaultOfOneRecordHoldsUpNoOther(t *testing.T) {
	var run Run
	for _, result := range []error{PassOver(errBroken), PassOver(errors.New("second")), ErrNothingToDo, nil} {
		run.Note(1, result)
	}
	assert.False(t, run.Failed())
	n, err := run.Wait()
	assert.Equal(t, 1, n)
	assert.EqualError(t, err, "broken (and 1 more were passed over)")

	run.Note(2, context.Canceled)
	_, err = run.Wait()
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, err, errBroken)
}

func TestATaskThatHasBegunOutlastsItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var run Run
		run.Note(1, nil)
		ctx, cancel := context.WithCancel(t.Context())
		assert.True(t, run.Go(ctx, 2, 0, after(time.Second, nil)))
		cancel()
		assert.False(t, run.Go(ctx, 3, 0, after(0, nil)))
		n, err := run.Wait()
		assert.Equal(t, 2, n)
		assert.ErrorIs(t, err, context.Canceled)
	})
}

func TestSleepTakesResultsAndEndsAtAFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var run Run
		began := time.Now()
		run.Go(t.Context(), 1, 0, after(time.Second, nil))
		run.Sleep(t.Context(), time.Minute)
		assert.Equal(t, 1, run.Done())
		run.Go(t.Context(), 2, 0, after(time.Second, errBroken))
		run.Sleep(t.Context(), time.Hour)
		assert.Equal(t, time.Minute+time.Second, time.Since(began))
	})
}

func TestAnUnreadableRecordHidesNoOtherFault(t *testing.T) {
	var run Run
	for _, err := range []error{envelope.ErrDamaged, PassOver(errBroken), PassOver(errors.New("third"))} {
		run.Note(0, err)
	}
	_, err := run.Wait()
	require.ErrorIs(t, err, envelope.ErrDamaged)
	require.ErrorIs(t, err, errBroken)
	assert.ErrorContains(t, err, "1 more")
}
