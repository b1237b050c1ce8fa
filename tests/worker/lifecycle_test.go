package worker_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestRunWaitsForAServerThatIsDown(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	f := start(t, setup{})
	f.publish("job")
	cfg := worker.Config{DeadLetter: f.queue()}
	p := f.peer("")
	hasty := &workerEnv{Fixture: p.Via(jetstream.Config{Timeout: timeout})}
	testkit.Await(t, "a handle", func() bool {
		var err error
		hasty.consumer, err = hasty.JS.Consumer(t.Context(), "S", "C")
		return err == nil
	})
	f.Server.Stop()
	p.AwaitOutage()

	w, abandoned := hasty.run(cfg, succeed), hasty.run(cfg, succeed)
	time.Sleep(2 * timeout) // The first requests time out.
	w.awaitProblem(worker.ProblemUnreachable)
	assert.Error(t, w.Health())
	abandoned.stop()
	require.NoError(t, f.Server.Restart(t.Context()))
	w.await("the message", func() bool { return w.Stats().Acked > 0 })
	w.stop()
}

func TestManyProcessesStartAtOnce(t *testing.T) {
	t.Parallel()
	const processes, rounds = 50, 4
	cluster := natstest.StartCluster(t, nil)
	var all []*workerEnv
	for i := range processes {
		all = append(all, dial(t, cluster.Servers()[i%3].URL()))
	}
	for _, stream := range numbered("S", rounds) {
		_, err := all[0].JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: stream, Replicas: 3, Storage: jetstream.MemoryStorage})
		require.NoError(t, err)
		errs := make([]error, processes)
		var starts sync.WaitGroup
		for i, f := range all {
			starts.Go(func() {
				if _, errs[i] = worker.CreateConsumer(t.Context(), f.JS, stream, "C"); errs[i] == nil {
					_, errs[i] = deadletter.Open(t.Context(), f.JS, stream, nil)
				}
			})
		}
		starts.Wait()
		require.NoError(t, errors.Join(errs...), stream)
	}
}

// starting returns a fixture whose server, once deny is called, answers the next
// request for the info of each stream and consumer with "not found", as a starting one may.
func (f *workerEnv) starting() (relayed *workerEnv, deny func()) {
	f.T.Helper()
	ctx, nc := f.T.Context(), dial(f.T, f.URL).Conn
	requests, err := nc.Subscribe("relay.>", nil)
	require.NoError(f.T, err)
	require.NoError(f.T, nc.Flush(ctx))
	var denying atomic.Bool
	var relay sync.WaitGroup
	f.T.Cleanup(relay.Wait)
	relay.Go(func() {
		denied := map[string]bool{}
		_ = requests.Consume(ctx, func(m *msg.Msg) {
			if denying.Load() && strings.Contains(m.Subject, ".INFO.") && !denied[m.Subject] {
				denied[m.Subject] = true
				_ = nc.Respond(ctx, m, []byte(`{"error":{"code":404,"err_code":10059,"description":"stream not found"}}`))
				return
			}
			_ = nc.PublishMsg(ctx, &msg.Msg{Subject: strings.Replace(m.Subject, "relay", "$JS.API", 1), Reply: m.Reply, Header: m.Header, Data: m.Data})
		})
	})
	return open(f.Via(jetstream.Config{APIPrefix: "relay", Timeout: patience})), func() { denying.Store(true) }
}

func TestFalseNotFoundOfAStartingServerFailsNoStart(t *testing.T) {
	t.Parallel()
	for name, begin := range map[string]func(*workerEnv, worker.Config){
		"CreateConsumer": func(f *workerEnv, _ worker.Config) {
			_, err := worker.CreateConsumer(f.T.Context(), f.JS, "S", "C")
			assert.NoError(f.T, err)
		},
		"Open": func(f *workerEnv, _ worker.Config) { f.queue() },
		"Run": func(f *workerEnv, cfg worker.Config) {
			w := f.run(cfg, succeed)
			w.await("the message", func() bool { return w.Stats().Acked == 1 })
			w.stop()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, setup{})
			f.publish("job")
			cfg := worker.Config{DeadLetter: f.queue()}
			relayed, deny := f.starting()
			deny()
			begin(relayed, cfg)
		})
	}
}

func TestIdleWorkerStopsCleanlyDuringAnOutage(t *testing.T) {
	t.Parallel()
	for name, messages := range map[string]int{"it has had no work": 0, "its work is done": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, setup{})
			f.publish(numbered("", messages)...)
			w := f.run(worker.Config{DeadLetter: f.queue()}, succeed)
			f.awaitIdle()
			w.awaitPull()
			time.Sleep(notice) // A stop in an outage fails if an ack is less than a second old.
			f.Server.Stop()
			f.AwaitOutage()
			w.stop()
		})
	}
}

func TestDrainAtAnyStepOfTheStartIsACleanStop(t *testing.T) {
	t.Parallel()
	for step := range 5 {
		t.Run(fmt.Sprint("after ", step, " frames"), func(t *testing.T) {
			t.Parallel()
			f := start(t, setup{})
			p, proxy := f.proxied()
			cfg := worker.Config{DeadLetter: p.queue()}
			proxy.Slow(2 * tick)
			before := len(proxy.Frames())
			w := p.run(cfg, succeed)
			w.await("the step", func() bool { return len(proxy.Frames()) >= before+step })
			assert.NoError(t, p.Conn.Drain(t.Context()))
			assert.NoError(t, w.wait())
		})
	}
}

func TestHandlerMayDrainTheConnection(t *testing.T) {
	t.Parallel()
	for _, ownContext := range []bool{true, false} {
		t.Run(fmt.Sprint("with its own context: ", ownContext), func(t *testing.T) {
			t.Parallel()
			f := start(t, leaseOf(time.Hour))
			p := f.peer("")
			f.publish("job")
			w := p.run(worker.Config{Grace: patience / 2}, func(ctx context.Context, _ *jetstream.Msg) error {
				given := ctx
				if !ownContext {
					given = t.Context()
				}
				return errors.Join(p.Conn.Drain(given), context.Cause(ctx))
			})
			require.NoError(t, w.wait())
			require.NoError(t, w.awaitResults(1)[0].Err)
			f.awaitIdle()
			testkit.Await(t, "the close", func() bool { return p.Conn.Status() == reprise.Closed })
		})
	}
}

func TestNoHandlerStartsAfterRunHasReturned(t *testing.T) {
	t.Parallel()
	f, g := start(t, setup{consumer: jetstream.ConsumerConfig{MaxDeliver: 1}}), newGate(t)
	f.publish(numbered("", 4)...)
	w := f.run(worker.Config{Concurrency: 1, Prefetch: 4, DropExhausted: true, Grace: -1}, g.handle)
	w.awaitCalls(1)
	testkit.Await(t, "a prefetch", func() bool { return f.info().NumPending == 0 })
	f.CatchUp()
	w.cancel()
	assert.ErrorIs(t, w.wait(), worker.ErrHandlersStuck)
	assert.ErrorContains(t, w.wait(), "4 unfinished messages had reached the consumer's MaxDeliver")
	before := w.calls.len()
	g.open()
	w.awaitResults(1)
	f.CatchUp()
	assert.Equal(t, before, w.calls.len())
}

func TestHugeCountsWorkOrAreRefused(t *testing.T) {
	t.Parallel()
	for name, cfg := range map[string]worker.Config{
		"Concurrency": {Concurrency: math.MaxInt},
		"Prefetch":    {Prefetch: math.MaxInt},
		"both":        {Concurrency: math.MaxInt, Prefetch: math.MaxInt},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if _, err := worker.New(succeed, cfg); err != nil {
				assert.ErrorIs(t, err, jetstream.ErrInvalidConfig)
				return
			}
			f := start(t, setup{})
			f.publish(numbered("", 200)...)
			cfg.DeadLetter = f.queue()
			w := f.run(cfg, succeed)
			w.await("the messages", func() bool { return w.Stats().Acked == 200 })
			w.stop()
		})
	}
}
