package worker

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

func offlineRun(t *testing.T) *run {
	return &run{Worker: &Worker{cfg: Config{Concurrency: 1}}, clock: clock.Start(), requestCtx: t.Context()}
}

func TestAReadOfTheControlsThatIsOvertakenChangesNothing(t *testing.T) {
	d := newDispatcher(t.Context(), offlineRun(t), sched.Control{})
	require.True(t, d.wantsRescue())
	d.controlRead(&infoRead{infoAnswer: infoAnswer{answered: 2}}, sched.Control{Standby: true})
	d.controlRead(&infoRead{infoAnswer: infoAnswer{answered: 1}}, sched.Control{})
	assert.False(t, d.wantsRescue())
}

func TestAHandBackWhoseLeaseHasLapsedNeedsNoRetryStream(t *testing.T) {
	r := offlineRun(t)
	for lease, done := range map[time.Duration]bool{0: true, time.Hour: false} {
		relay := acking.NewRelay(nil, nil, 0, acking.Settings{}, &acking.Limits{Leases: []time.Duration{lease}})
		delivery := receive.Wrap(relay.Acker(), "s", "$JS.ACK.S.C.1.1.1.1.0", "", nil)
		assert.Equal(t, done, r.requeue(work{delivery: delivery}, new(atomic.Bool)), "a lease of %v", lease)
	}
}
