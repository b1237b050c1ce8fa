package jetstream_test

import (
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// schedule stores one on "s.later" for the target "s.due".
func (f *streamEnv) schedule(in time.Duration) {
	f.T.Helper()
	assert.NoError(f.T, errOf(f.publish("s.later", &jetstream.PublishOptions{Schedule: &jetstream.Schedule{Target: "s.due", At: time.Now().Add(in)}})))
}

func subjectsOf(t *testing.T, s *jetstream.Stream) map[string]uint64 {
	t.Helper()
	info, err := s.Info(t.Context(), &jetstream.StreamInfoOptions{Subjects: ">"})
	assert.NoError(t, err)
	return info.State.Subjects
}

func awaitSubjects(t *testing.T, s *jetstream.Stream, want map[string]uint64) {
	t.Helper()
	testkit.Await(t, "the stream's subjects", func() error { return testkit.Equal(want, subjectsOf(t, s)) })
}

// cancellations are the two ways to cancel the schedule on "s.later".
var cancellations = map[string]func(*testing.T, *jetstream.Stream) error{
	"alone": func(t *testing.T, s *jetstream.Stream) error { return s.CancelSchedule(t.Context(), "s.later") },
	"with a publish": func(t *testing.T, s *jetstream.Stream) error {
		return errOf(s.PublishAndCancelSchedule(t.Context(), jetstream.OutgoingMsg{Subject: "s.cancelled"}, "s.later"))
	},
}

func TestCancellingSchedules(t *testing.T) {
	onOneAndThreeReplicas(t, "2.12.1", func(t *testing.T, d *deployment) {
		s, theirs, ctx := d.CreateStream(jetstream.StreamConfig{AllowMsgSchedules: true}), d.natsGo(), t.Context()
		require.NoError(t, errOf(theirs.Publish(ctx, "s.later", nil, natsjs.WithScheduleAt(time.Now().Add(time.Hour)), natsjs.WithScheduleTarget("s.due"))))
		require.NoError(t, s.CancelSchedule(ctx, "s.later"))
		assert.Empty(t, subjectsOf(t, s))

		d.schedule(time.Hour)
		early := jetstream.OutgoingMsg{Subject: "s.due", Data: []byte("early"), Options: &jetstream.PublishOptions{ID: "early"}}
		ack, err := s.PublishAndCancelSchedule(ctx, early, "s.later")
		require.NoError(t, err)
		assert.Equal(t, map[string]uint64{"s.due": 1}, subjectsOf(t, s))
		assert.Equal(t, &jetstream.PublishOptions{ID: "early"}, early.Options)
		stream, err := theirs.Stream(ctx, "S")
		require.NoError(t, err)
		stored, err := stream.GetMsg(ctx, ack.Sequence)
		require.NoError(t, err)
		assert.Equal(t, "early", string(stored.Data))

		// What is refused leaves the schedule.
		d.schedule(time.Hour)
		for want, m := range map[error]jetstream.OutgoingMsg{
			jetstream.ErrDuplicateID:   early,
			jetstream.ErrWrongLastSeq:  {Subject: "s.due", Options: &jetstream.PublishOptions{ExpectLastSeq: new(uint64(1)), NoRetry: true}},
			jetstream.ErrInvalidConfig: {Subject: "s.later"},
		} {
			assert.ErrorIs(t, errOf(s.PublishAndCancelSchedule(ctx, m, "s.later")), want)
		}
		assert.ErrorIs(t, s.CancelSchedule(ctx, "s.*"), reprise.ErrInvalidSubject)
		assert.Equal(t, map[string]uint64{"s.due": 1, "s.later": 1}, subjectsOf(t, s))

		expectNone := func(why string) {
			before := stateOf(t, s)
			for name, cancel := range cancellations {
				assert.ErrorIs(t, cancel(t, s), jetstream.ErrScheduleNotFound, "%s, when %s", name, why)
			}
			assert.Equal(t, before, stateOf(t, s))
		}
		ending := nats.Header{"Nats-Scheduler": {"s.later"}, "Nats-Schedule-Next": {"purge"}}
		require.NoError(t, errOf(theirs.PublishMsg(ctx, &nats.Msg{Subject: "s.due", Header: ending})))
		expectNone("nats.go has ended it")
		d.schedule(0)
		awaitSubjects(t, s, map[string]uint64{"s.due": 3})
		expectNone("it has fired")
		d.store("s.later")
		expectNone("the message is an ordinary one")
	})
}

func TestACancellationThatLosesARaceSaysSo(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12.1")
	for marker, c := range map[string]struct {
		cancel     string
		denyDelete bool
	}{"MSG.DELETE": {"alone", false}, "STREAM.PURGE": {"alone", true}, "Nats-Scheduler": {"with a publish", false}} {
		t.Run(marker, func(t *testing.T) {
			t.Parallel()
			f := start(t, nil)
			s := f.CreateStream(jetstream.StreamConfig{AllowMsgSchedules: true, DenyDelete: c.denyDelete})
			cancelAfter := func(meanwhile func()) error {
				f.schedule(time.Hour)
				wire := &tripwire{marker: marker, act: func(*trippedLink) { meanwhile() }}
				return cancellations[c.cancel](t, streamThrough(t, f.Server.URL(), wire, &jetstream.Config{PublishRetryWait: tick}))
			}

			assert.ErrorIs(t, cancelAfter(func() {
				f.schedule(0)
				awaitSubjects(t, s, map[string]uint64{"s.due": 1})
				assert.NoError(t, errOf(f.publish("s.later", nil)))
			}), jetstream.ErrScheduleNotFound)
			assert.Equal(t, map[string]uint64{"s.due": 1, "s.later": 1}, subjectsOf(t, s), "the ordinary message stays")

			assert.NoError(t, cancelAfter(func() { f.schedule(time.Hour) }))
			assert.NotContains(t, subjectsOf(t, s), "s.later", "the schedule that has replaced it is cancelled")
		})
	}
}

func TestAScheduleIsDueByTheServersClock(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12.1")
	f := start(t, nil)
	s := f.CreateStream(jetstream.StreamConfig{AllowMsgSchedules: true})
	behind := connectTo(t, testkit.NewSkew(t, f.Server.URL(), -2*time.Hour).URL(), nil, nil).OpenStream("S")
	ahead := connectTo(t, testkit.NewSkew(t, f.Server.URL(), 2*time.Hour).URL(), nil, nil).OpenStream("S")
	for name, cancel := range cancellations {
		f.schedule(time.Hour)
		assert.NoError(t, cancel(t, behind), name)

		// The server takes a quarter of a second to fire a schedule that is due, which a busy machine can miss.
		err := jetstream.ErrScheduleNotFound
		for errors.Is(err, jetstream.ErrScheduleNotFound) {
			f.schedule(0)
			err = cancel(t, ahead)
		}
		assert.ErrorIs(t, err, jetstream.ErrScheduleDue, name)
		assert.NotContains(t, subjectsOf(t, s), "s.later")
	}
}

func TestAScheduleInABatchReplacesTheOneBeforeIt(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12.1")
	f := start(t, nil)
	s := f.CreateStream(jetstream.StreamConfig{AllowMsgSchedules: true, AllowAtomicPublish: true})
	f.schedule(time.Hour)
	later := &jetstream.PublishOptions{Schedule: &jetstream.Schedule{Target: "s.due", At: time.Now().Add(time.Hour)}}
	require.NoError(t, errOf(s.PublishAtomic(t.Context(), []jetstream.OutgoingMsg{{Subject: "s.later", Options: later}, {Subject: "s.a"}})))
	require.NoError(t, s.CancelSchedule(t.Context(), "s.later"))
	assert.Equal(t, map[string]uint64{"s.a": 1}, subjectsOf(t, s))
}

func TestAScheduleCanTakeThePlaceOfAnother(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12.1")
	f, ctx := start(t, nil), t.Context()
	s := f.CreateStream(jetstream.StreamConfig{AllowMsgSchedules: true})
	f.schedule(time.Hour)
	moved := jetstream.OutgoingMsg{Subject: "s.moved", Options: &jetstream.PublishOptions{Schedule: &jetstream.Schedule{Target: "s.due", At: time.Now().Add(time.Hour)}}}
	err := errOf(s.PublishAndCancelSchedule(ctx, moved, "s.later"))
	if !f.Conn.ServerInfo().AtLeast(2, 14) {
		assert.ErrorIs(t, err, jetstream.ErrUnsupported)
		return
	}
	require.NoError(t, err)
	assert.Equal(t, map[string]uint64{"s.moved": 1}, subjectsOf(t, s))

	moved.Options.Schedule = &jetstream.Schedule{Target: "s.due", Every: time.Hour}
	require.NoError(t, errOf(f.JS.Publish(ctx, moved.Subject, nil, moved.Options)))
	require.NoError(t, s.CancelSchedule(ctx, "s.moved"))
	assert.Empty(t, subjectsOf(t, s))
}
