package worker_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
)

func TestAnOverflowWorkerTakesOnlyFromABacklog(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	f := start(t, setup{consumer: jetstream.ConsumerConfig{PriorityPolicy: jetstream.PriorityOverflow, PriorityGroups: []string{"g"}}})
	f.publish(numbered("early", 3)...)
	r := f.run(worker.Config{Priority: jetstream.Priority{Group: "g", MinPending: 5}}, succeed)
	f.await("a pull", func() bool { return f.info().NumWaiting > 0 })
	time.Sleep(moment)
	assert.Zero(t, r.calls.len())

	f.publish(numbered("late", 3)...)
	assert.Contains(t, bodies(r.awaitCalls(1)), "early1")
	r.stop()
}
