package worker_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// strandDelay leaves a test the time to fill the account before a retry is due.
const strandDelay = 3 * time.Second

// strand fills the account with another stream, and returns when the retries that
// were just parked for strandDelay have fallen due and found no room.
func (f *workerEnv) strand() (makeRoom func()) {
	f.T.Helper()
	due := time.Now().Add(strandDelay)
	_, err := f.JS.CreateStream(f.T.Context(), jetstream.StreamConfig{Name: "FILL", Subjects: []string{"fill"}})
	require.NoError(f.T, err)
	for size := 256 << 10; size > 0; {
		if _, err := f.JS.Publish(f.T.Context(), "fill", make([]byte, size), &jetstream.PublishOptions{NoRetry: true}); err != nil {
			require.ErrorAs(f.T, err, new(*jetstream.APIError))
			size /= 4
		}
	}
	time.Sleep(time.Until(due) + 2*moment) // The server tries to release them, and tells nobody that it has failed.
	return func() { require.NoError(f.T, f.JS.DeleteStream(f.T.Context(), "FILL")) }
}

func TestRetriesThatFellDueInAFullAccountRunOnceThereIsRoom(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{server: account("max_file: 1MB")})
	f.publish(numbered("soon", 20)...)
	s := newScript(strandDelay)
	w := f.run(parking(), s.handle)
	w.awaitResults(20)
	makeRoom := f.strand()
	assert.NotEmpty(t, w.awaitProblem(worker.ProblemOverdue).Cure)
	makeRoom()
	w.awaitSuccesses(s, 20)
	f.awaitIdle()
}

func TestOverdueRetriesAreDiagnosedAndRunByTheNextWorker(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{server: account("max_file: 1MB")})
	f.publish(numbered("soon", 20)...)
	s := newScript(strandDelay)
	w := f.run(parking(), s.handle)
	w.awaitResults(20)
	w.stop()
	assert.Empty(t, f.diagnose(nil))
	f.strand()()
	testkit.Await(t, "a diagnosis", func() bool {
		return slices.Contains(kinds(f.diagnose(nil)), worker.ProblemOverdue)
	})
	assert.Equal(t, 20, f.waitingRetries(), "Diagnose changes nothing")

	f.run(parking(), s.handle).awaitSuccesses(s, 20)
	f.awaitIdle()
	assert.Empty(t, f.diagnose(nil))
}

func TestOverdueRetriesAreFoundAmongThousandsThatWait(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const before, between, overdue = 2000, 10, 20
	f := start(t, setup{server: account("max_file: 4MB")})
	f.publish(numbered("day", before)...)
	s := newScript(strandDelay)
	w := f.run(parking(), s.handle)
	f.awaitBacklog(worker.Backlog{Parked: before})
	var mixed []string
	for _, body := range numbered("soon", overdue) {
		mixed = append(append(mixed, body), numbered("day after "+body+" ", between)...)
	}
	f.publish(mixed...)
	w.awaitResults(before + len(mixed))
	f.strand()()
	w.awaitSuccesses(s, overdue)
	f.awaitBacklog(worker.Backlog{Parked: before + overdue*between})
}

func TestRetriesThatFillTheStorageAllRun(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	for name, server := range map[string]natstest.Config{
		"of the account": account("max_file: 1MB"),
		"of the server":  {Text: "jetstream {max_file_store: 1MB}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, setup{server: server})
			f.publish(padded("soon", 700, 1000)...)
			s := newScript(2 * time.Second)
			f.run(parking(), s.handle).awaitSuccesses(s, 700)
			f.awaitIdle()
		})
	}
}

func TestRescuedRetryThatFailsAgainKeepsItsDelayAndItsCount(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{server: account("max_file: 1MB")})
	f.publish("job")
	const delay = 4 * time.Second
	handler := func(_ context.Context, m *jetstream.Msg) error {
		return map[uint64]error{1: ack.RetryAfter(strandDelay, errBoom), 2: ack.RetryAfter(delay, errBoom)}[m.Metadata().NumDelivered]
	}
	w := f.run(parking(), handler)
	w.awaitResults(1)
	makeRoom := f.strand()
	failed := w.awaitCalls(2)[1].at
	w.awaitResults(2)
	makeRoom()
	w.stop()

	next := f.run(parking(), handler).awaitCalls(1)[0]
	assert.GreaterOrEqual(t, next.at.Sub(failed), delay)
	assert.EqualValues(t, 3, next.Metadata().NumDelivered)
}
