package worker_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
)

func TestSettingsAreChecked(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	q := f.queue()
	type consumer = jetstream.ConsumerConfig
	for i, tc := range []struct {
		consumer consumer
		worker   worker.Config
		kind     worker.ProblemKind
		unsafe   string // A word of Run's error.
	}{
		{consumer{}, worker.Config{}, "", ""},
		{consumer{AckPolicy: jetstream.AckNone}, worker.Config{}, worker.ProblemAckPolicy, "AckNone"},
		{consumer{AckPolicy: jetstream.AckAll}, worker.Config{}, worker.ProblemAckPolicy, "AckAll"},
		{consumer{AckPolicy: jetstream.AckAll, MaxAckPending: 1}, worker.Config{}, "", ""},
		{consumer{DeliverSubject: "push"}, worker.Config{}, worker.ProblemPush, "DeliverSubject"},
		{consumer{MaxDeliver: 5}, worker.Config{}, worker.ProblemMaxDeliver, "MaxDeliver 5"},
		{consumer{MaxDeliver: 5}, worker.Config{DeadLetter: q}, worker.ProblemMaxDeliver, "MaxDeliver 5"},
		{consumer{MaxDeliver: 5}, worker.Config{DeadLetter: q, MaxAttempts: 5}, worker.ProblemMaxDeliver, "MaxDeliver 5"},
		{consumer{MaxDeliver: 5}, worker.Config{DeadLetter: q, MaxAttempts: 4}, worker.ProblemMaxDeliver, ""},
		{consumer{MaxDeliver: 5}, worker.Config{DropExhausted: true}, "", ""},
		{consumer{BackOff: []time.Duration{time.Minute}}, worker.Config{}, worker.ProblemBackOff, ""},
		{consumer{InactiveThreshold: time.Hour}, worker.Config{}, worker.ProblemTemporary, ""},
		{consumer{HeadersOnly: true}, worker.Config{DeadLetter: q}, worker.ProblemHeadersOnly, ""},
	} {
		tc.consumer.Durable = fmt.Sprint("C", i)
		var err error
		f.consumer, err = f.JS.CreateConsumer(t.Context(), "S", tc.consumer)
		require.NoError(t, err, i)
		problems, err := worker.Diagnose(t.Context(), f.consumer, &tc.worker)
		require.NoError(t, err, i)
		if tc.kind == "" {
			assert.Empty(t, problems, i)
			continue
		}
		require.Len(t, problems, 1, i)
		assert.Equal(t, tc.kind, problems[0].Kind, i)
		assert.Equal(t, tc.unsafe != "", problems[0].Unsafe, i)

		w := f.run(tc.worker, succeed)
		if tc.unsafe == "" {
			assert.Equal(t, problems[0], w.awaitProblem(tc.kind), i)
			w.stop()
			continue
		}
		err = w.wait()
		assert.ErrorIs(t, err, worker.ErrUnsafeConsumer, i)
		assert.ErrorContains(t, err, tc.unsafe, i)
		assert.ErrorContains(t, err, problems[0].Cure, i)
	}
}

func TestStreamMaxAgeIsAProblemUnlessTheWorkerActsFirst(t *testing.T) {
	t.Parallel()
	f := start(t, setup{stream: jetstream.StreamConfig{MaxAge: time.Hour}})
	for i, tc := range []struct {
		cfg     worker.Config
		problem bool
	}{
		{worker.Config{}, true},
		{worker.Config{MaxAge: time.Minute}, false},
		{worker.Config{MaxAttempts: 5}, false},
		{worker.Config{MaxAttempts: 20}, true},
		{worker.Config{ParkAfter: time.Minute}, false},
		{worker.Config{ParkAfter: time.Minute, Backoff: ack.Schedule{time.Second}}, true},
	} {
		problems, err := worker.Diagnose(t.Context(), f.consumer, &tc.cfg)
		require.NoError(t, err)
		assert.Equal(t, tc.problem, len(problems) == 1 && problems[0].Kind == worker.ProblemMaxAge, i)
	}
}

func TestCreateConsumerKeepsWhatAnOperatorHasSet(t *testing.T) {
	t.Parallel()
	f := start(t, leaseOf(time.Hour))
	fresh, err := worker.CreateConsumer(t.Context(), f.JS, "S", "NEW", "s.a")
	require.NoError(t, err)
	problems, err := worker.Diagnose(t.Context(), fresh, nil)
	require.NoError(t, err)
	assert.Empty(t, problems)
	assert.Equal(t, "s.a", fresh.CachedInfo().Config.FilterSubject)

	for range 2 {
		c, err := worker.CreateConsumer(t.Context(), f.JS, "S", "C", "s.a", "s.b")
		require.NoError(t, err)
		assert.Equal(t, []string{"s.a", "s.b"}, c.CachedInfo().Config.FilterSubjects)
		assert.Equal(t, time.Hour, c.CachedInfo().Config.AckWait)
	}
	_, err = worker.CreateConsumer(t.Context(), f.JS, "S", "")
	assert.ErrorIs(t, err, reprise.ErrInvalidName)
}

func TestCreateConsumerKeepsTheSettingsOfOneThatIsDeniedAtFirst(t *testing.T) {
	t.Parallel()
	f := start(t, leaseOf(time.Hour))
	// The relay stands in for a starting server, which denies the consumer once.
	requests, err := f.Conn.Subscribe("relay.>", nil)
	require.NoError(t, err)
	var relay sync.WaitGroup
	t.Cleanup(relay.Wait)
	relay.Go(func() {
		first := true
		_ = requests.Consume(t.Context(), func(m *msg.Msg) {
			if first {
				first = false
				_ = f.Conn.Respond(t.Context(), m, []byte(`{"error":{"code":404,"err_code":10014}}`))
			} else if answer, err := f.Conn.Request(t.Context(), strings.Replace(m.Subject, "relay", "$JS.API", 1), m.Data); err == nil {
				_ = f.Conn.Respond(t.Context(), m, answer.Data)
			}
		})
	})
	js, err := jetstream.New(f.Conn, &jetstream.Config{APIPrefix: "relay", Timeout: patience})
	require.NoError(t, err)

	c, err := worker.CreateConsumer(t.Context(), js, "S", "C", "s.a")
	require.NoError(t, err)
	assert.Equal(t, "s.a", c.CachedInfo().Config.FilterSubject)
	assert.Equal(t, time.Hour, c.CachedInfo().Config.AckWait)
}

// The lists are those of docs/worker.md.
func TestDocumentedPermissionsAreEnough(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	plain := []string{"$JS.API.CONSUMER.INFO.S.C", "$JS.API.CONSUMER.MSG.NEXT.S.C", "$JS.ACK.>"}
	name := retries.Name()
	parking := append([]string{
		"$JS.API.INFO", "$JS.API.STREAM.INFO.S", "$JS.API.STREAM.*." + name, "$JS.API.STREAM.MSG.GET." + name,
		"$JS.API.CONSUMER.INFO." + name + ".due", "$JS.API.CONSUMER.CREATE." + name + ".due.>",
		"$JS.API.CONSUMER.MSG.NEXT." + name + ".due", "$REPRISE.RETRY.S.C.>",
	}, plain...)
	user := func(name string, subjects []string) string {
		return fmt.Sprintf(`{user: %s, password: p, permissions: {publish: ["%s"], subscribe: "_INBOX.>"}}`, name, strings.Join(subjects, `", "`))
	}
	server := natstest.Start(t, &natstest.Config{
		Text: fmt.Sprintf("authorization {users: [{user: admin, password: p}, %s, %s]}", user("plain", plain), user("parking", parking)),
	})
	as := func(user string) string { return user + ":p@" + server.Addr() }
	f := startOn(t, as("admin"), setup{})
	cfg := worker.Config{Backoff: ack.Schedule{10 * time.Millisecond}}

	f.publish("job")
	w := f.peer(as("plain")).run(cfg, failUntil(2))
	assert.Equal(t, []worker.Outcome{worker.Retried, worker.Acked}, outcomes(w.awaitResults(2)))
	w.stop()

	cfg.ParkAfter = time.Millisecond
	assert.ErrorIs(t, f.peer(as("plain")).run(cfg, succeed).wait(), reprise.ErrPermission)
	f.publish("job")
	w = f.peer(as("parking")).run(cfg, failUntil(2))
	assert.Equal(t, []worker.Outcome{worker.Parked, worker.Acked}, outcomes(w.awaitResults(2)))
	assert.Empty(t, w.problems.list())
}
