package worker_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestAStopInAClusterKeepsItsInboxesUntilTheyAreQuiet(t *testing.T) {
	t.Parallel()
	const quiet = 50 * time.Millisecond
	replicated := setup{stream: jetstream.StreamConfig{Replicas: 3}}
	f, proxy := startOn(t, natstest.StartCluster(t, nil).Servers()[0].URL(), replicated).proxied()
	w := f.run(worker.Config{DeadLetter: f.queue()}, func(context.Context, *jetstream.Msg) error { return nil })
	w.awaitHealthy()
	w.awaitPull()

	before, asked := len(proxy.Frames()), time.Now()
	w.beginStop()
	testkit.Await(t, "an UNSUB", func() bool {
		return slices.ContainsFunc(proxy.Frames()[before:], func(frame testkit.Frame) bool { return frame.Op == "UNSUB" })
	})
	assert.GreaterOrEqual(t, time.Since(asked), quiet)
	require.NoError(t, w.wait())
}
