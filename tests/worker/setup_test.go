package worker_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
)

// The config is the first of docs/worker.md. Its first six delays are shorter than ParkAfter.
func TestDocumentedConfigLetsAHealthyMessagePassAnOutage(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const failing = 1100
	f := start(t, setup{})
	f.publish(append(numbered("bad", failing), "good")...)
	w := f.run(worker.Config{MaxAttempts: 20, ParkAfter: time.Minute, DeadLetter: f.queue()}, failBad)
	w.await("the healthy message", func() bool { return w.Stats().Acked == 1 })
	w.stop()
	for _, r := range w.results.list() {
		require.Less(t, r.Attempt.N, 6, "it has waited for a long delay to free a slot")
	}
	assert.GreaterOrEqual(t, f.backlog().Total(), uint64(failing))
}

func TestScheduleIsNotHandledButItsCopyIs(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	for _, retention := range []jetstream.RetentionPolicy{jetstream.WorkQueuePolicy, jetstream.InterestPolicy, jetstream.LimitsPolicy} {
		t.Run(retention.String(), func(t *testing.T) {
			t.Parallel()
			f := start(t, setup{stream: jetstream.StreamConfig{Retention: retention, AllowMsgSchedules: true, AllowRollup: true}})
			w := f.run(worker.Config{MaxAttempts: 1, DeadLetter: f.queue()}, succeed)
			w.awaitPull()
			soon := time.Now().Add(time.Second)
			for name, at := range map[string]time.Time{"soon": soon, "tomorrow": soon.Add(24 * time.Hour)} {
				_, err := f.JS.Publish(t.Context(), "s.schedule."+name, []byte(name), &jetstream.PublishOptions{
					Schedule: &jetstream.Schedule{Target: "s.target", At: at},
				})
				require.NoError(t, err)
			}
			first := w.awaitCalls(1)[0]
			require.Equal(t, []string{"s.target", "soon"}, []string{first.Subject(), string(first.Data())})
			assert.False(t, first.at.Before(soon))
			if retention == jetstream.LimitsPolicy {
				f.awaitIdle()
				assert.Empty(t, w.problems.list())
			} else {
				assert.NotEmpty(t, w.awaitProblem(worker.ProblemSchedule).Cure)
			}
			w.stop()

			f.awaitAcksApplied("S", "C")
			source, err := f.JS.Stream(t.Context(), "S")
			require.NoError(t, err)
			_, err = source.GetLastMsg(t.Context(), "s.schedule.tomorrow", nil)
			assert.NoError(t, err, "the schedule is still there")
			assert.Equal(t, 1, w.calls.len())
			assert.Empty(t, f.letters())
		})
	}
}

func swapsTokens() setup {
	return setup{stream: jetstream.StreamConfig{
		SubjectTransform: &jetstream.SubjectTransform{Source: "s.*.*", Destination: "s.{{wildcard(2)}}.{{wildcard(1)}}"},
	}}
}

// requireRefusal checks that a replay, dry or not, fails and keeps the one letter.
func (f *workerEnv) requireRefusal(o deadletter.ReplayOptions, want error) {
	f.T.Helper()
	for _, o.DryRun = range []bool{true, false} {
		n, err := f.queue().Replay(f.T.Context(), nil, &o)
		assert.ErrorIs(f.T, err, want, "DryRun: %t", o.DryRun)
		assert.Zero(f.T, n, "DryRun: %t", o.DryRun)
		require.Len(f.T, f.letters(), 1)
	}
}

func TestRepublishThatWouldMissItsSubjectIsRefused(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		setup    setup
		subjects string
	}{
		"a transform swaps two tokens": {swapsTokens(), "s.>"},
		"a transform leads out of the stream's subjects": {setup{stream: jetstream.StreamConfig{
			SubjectTransform: &jetstream.SubjectTransform{Source: "s.>", Destination: "stored.>"},
		}}, "s.>"},
		"the stream has other subjects now": {setup{}, "t.>"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, tc.setup)
			f.publishOn("s.a.b", "job")
			f.giveUp(jetstream.Priority{})
			f.UpdateStream("S", func(cfg *jetstream.StreamConfig) { cfg.Subjects = []string{tc.subjects} })
			f.requireRefusal(deadletter.ReplayOptions{Republish: true}, jetstream.ErrWrongStream)
			assert.EqualValues(t, 1, f.StreamInfo("S").State.LastSeq)
		})
	}
}

func TestRepublishPassesATransformThatKeepsItsSubject(t *testing.T) {
	t.Parallel()
	for name, subject := range map[string]string{"the tokens are equal": "s.a.a", "it does not match": "s.a"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, swapsTokens())
			f.publishOn(subject, "job")
			f.giveUp(jetstream.Priority{})
			for _, dry := range []bool{true, false} {
				n, err := f.queue().Replay(t.Context(), nil, &deadletter.ReplayOptions{Republish: true, DryRun: dry})
				require.NoError(t, err)
				assert.Equal(t, 1, n)
			}
			assert.Equal(t, subject, f.run(worker.Config{}, succeed).awaitCalls(1)[0].Subject())
			assert.Empty(t, f.letters())
		})
	}
}

func TestReplayForADeletedConsumerIsRefused(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish("job")
	f.giveUp(jetstream.Priority{})
	require.NoError(t, f.JS.DeleteConsumer(t.Context(), "S", "C"))
	f.requireRefusal(deadletter.ReplayOptions{}, jetstream.ErrConsumerNotFound)
	assert.Zero(t, f.StreamInfo(retries.Name()).State.Msgs)
}
