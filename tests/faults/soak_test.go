//go:build unix

package faults_test

import (
	"context"
	"errors"
	"flag"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

var soak = flag.Duration("soak", 0, "run the soak for this long, such as 10m")

const (
	soakPeriods = 10
	// Over ten minutes, heapSlack is some 15 bytes for each message of one kind of traffic.
	// It leaves room for the server's log, of which this process keeps the end.
	heapSlack      = 256 << 10
	goroutineSlack = 2
)

// It is not parallel, since it measures the whole process.
func TestSoakLeavesHeapAndGoroutinesFlat(t *testing.T) {
	if *soak == 0 {
		t.Skip("it runs with -soak 10m")
	}
	server := natstest.Start(t, childServers(t))
	relay := testkit.NewRelay(t, server.Addr())
	before := goleak.IgnoreCurrent()
	nc, err := reprise.Connect(t.Context(), relay.URL(), clientConfig())
	require.NoError(t, err)
	defer nc.Close()
	load := startTraffic(t, nc)
	defer load.stop()

	breaks := []func(){
		relay.Cut,
		func() { relay.Tear(testkit.ToClient) },
		func() { relay.Tear(testkit.ToServer) },
		func() { require.NoError(t, nc.Reconnect(t.Context())) },
		func() { require.NoError(t, server.Restart(t.Context())) },
	}
	var heaps, goroutines []int
	for period := 1; period <= soakPeriods; period++ {
		pause := *soak / soakPeriods / time.Duration(len(breaks))
		for _, breakLink := range breaks {
			breakLink()
			time.Sleep(pause / 2)
			load.awaitProgress()
			time.Sleep(pause / 2)
		}
		heap, count := measure()
		heaps, goroutines = append(heaps, heap), append(goroutines, count)
		t.Logf("period %2d: heap %d KiB, %d goroutines, %d reconnects, %v", period, heap>>10, count, nc.Stats().Reconnects, load.counts())
	}

	// The first period fills pools and buffers. The least of three leaves out a passing burst.
	growth := func(samples []int) int { return slices.Min(samples[soakPeriods-3:]) - slices.Min(samples[1:4]) }
	assert.LessOrEqual(t, growth(heaps), heapSlack, "bytes of heap")
	assert.LessOrEqual(t, growth(goroutines), goroutineSlack, "goroutines")
	assert.GreaterOrEqual(t, int(nc.Stats().Reconnects), soakPeriods*len(breaks))
	load.stop()
	require.NoError(t, nc.Close())
	server.Stop() // The goroutines that follow its process are new since its last start.
	goleak.VerifyNone(t, before)
}

// measure returns the live heap and the goroutines that last.
func measure() (heap, goroutines int) {
	var heaps, counts []int
	for range 5 {
		time.Sleep(tick)
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		heaps, counts = append(heaps, int(stats.HeapAlloc)), append(counts, runtime.NumGoroutine())
	}
	return slices.Min(heaps), slices.Min(counts)
}

// traffic is light use of each way to send and receive, on one connection.
type traffic struct {
	t      *testing.T
	ctx    context.Context
	cancel context.CancelFunc
	loops  sync.WaitGroup
	done   map[string]*atomic.Int64
}

func startTraffic(t *testing.T, nc *reprise.Conn) *traffic {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	l := &traffic{t: t, ctx: ctx, cancel: cancel, done: map[string]*atomic.Int64{}}
	js, err := jetstream.New(nc, nil)
	require.NoError(t, err)
	_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: streamName, Subjects: []string{plain.filter()}})
	require.NoError(t, err)
	consumer := func(name string) *jetstream.Consumer {
		c, err := js.CreateConsumer(ctx, streamName, jetstream.ConsumerConfig{Durable: name, AckWait: lease})
		require.NoError(t, err)
		return c
	}

	l.repeat("core", func() error { return echo(ctx, nc) })
	published := 0
	l.repeat("async", func() error {
		published++
		j := newJob(*seed, plain, published)
		_, err := js.PublishAsync(ctx, j.subject(), j.payload(), nil)
		return errors.Join(err, js.WaitPublished(ctx))
	})
	fetched := consumer("fetch")
	l.repeat("fetch", func() error {
		batch, err := fetched.Fetch(ctx, 10, &jetstream.FetchOptions{Eager: true})
		if len(batch) == 0 {
			return errors.Join(err, errors.New("nothing came"))
		}
		for _, m := range batch {
			err = errors.Join(err, m.Ack())
		}
		return err
	})
	consumed := consumer("consume")
	l.keep("consume", func(done *atomic.Int64) error {
		return consumed.Consume(ctx, func(m *jetstream.Msg) { done.Add(1); _ = m.Ack() }, nil)
	})
	l.work(js, consumer("worker"))
	return l
}

func (l *traffic) work(js *jetstream.Client, c *jetstream.Consumer) {
	letters, err := deadletter.Open(l.ctx, js, streamName, nil)
	require.NoError(l.t, err)
	const slots = 10
	cfg := worker.Config{Concurrency: slots, MaxAttempts: maxAttempts, DeadLetter: letters, Logger: clientConfig().Logger}
	if canPark(js.Conn()) {
		cfg.ParkAfter = parkAfter
	}
	l.keep("worker", func(done *atomic.Int64) error {
		// A worker starts its handler goroutines as it needs them, which would pass for growth.
		allStarted := make(chan struct{})
		w, err := worker.New(func(_ context.Context, m *jetstream.Msg) error {
			if done.Add(1) == slots {
				close(allStarted)
			}
			<-allStarted
			j, err := parseJob(m.Data())
			if !assert.NoError(l.t, err) {
				return ack.Permanent(err)
			}
			return j.errorOf(j.decide(call{N: int(m.Metadata().NumDelivered), Start: now()}))
		}, cfg)
		if err != nil {
			return err
		}
		return w.Run(l.ctx, c)
	})
	l.awaitProgress()
}

// echo subscribes, answers a request of its own, and unsubscribes.
func echo(ctx context.Context, nc *reprise.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	subject := nc.NewInbox()
	sub, err := nc.Subscribe(subject, nil)
	if err != nil {
		return err
	}
	defer sub.Unsubscribe()
	var responder sync.WaitGroup
	defer responder.Wait()
	responder.Go(func() {
		if request, err := sub.Next(ctx); err == nil {
			_ = nc.Respond(ctx, request, request.Data) // The request fails without it.
		}
	})
	_, err = nc.Request(ctx, subject, []byte("ping"))
	return err
}

// keep runs a loop that must last through every reconnect.
func (l *traffic) keep(name string, loop func(done *atomic.Int64) error) {
	done := new(atomic.Int64)
	l.done[name] = done
	l.loops.Go(func() { assert.NoError(l.t, loop(done), name) })
}

// repeat counts the steps that succeed. A reconnect may fail one.
func (l *traffic) repeat(name string, step func() error) {
	l.keep(name, func(done *atomic.Int64) error {
		for pulse := time.Tick(tick); l.ctx.Err() == nil; <-pulse {
			if step() == nil {
				done.Add(1)
			}
		}
		return nil
	})
}

func (l *traffic) counts() map[string]int64 {
	counts := make(map[string]int64)
	for name, done := range l.done {
		counts[name] = done.Load()
	}
	return counts
}

func (l *traffic) awaitProgress() {
	for name, before := range l.counts() {
		testkit.Await(l.t, "progress of "+name, func() bool { return l.done[name].Load() > before })
	}
}

func (l *traffic) stop() {
	l.cancel()
	l.loops.Wait()
}
