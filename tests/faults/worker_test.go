//go:build unix

package faults_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const workerCommand = "work"

// deployment is what a worker process is told, as JSON in its one argument.
type deployment struct {
	URLs      string
	Workloads []string
	// Release picks among settings that may change in a deploy.
	Release int
	// Flawed plants breaches for the ledger to find: no order, limits that are not shared, and fewer attempts.
	Flawed bool
}

// work is a worker process, with one worker for each workload. It fails if any ends before SIGTERM.
func work(argument string) error {
	var d deployment
	if err := json.Unmarshal([]byte(argument), &d); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // It ends when the test does, in whatever way.
		os.Exit(1)
	}()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	js, err := connect(ctx, d.URLs)
	if err != nil {
		return err
	}
	defer js.Conn().Close()

	var runs []func() error
	for _, name := range d.Workloads {
		w, err := workloadNamed(name)
		if err != nil {
			return err
		}
		runs = append(runs, func() error { return d.run(ctx, js, w) })
		if w.withPeer {
			runs = append(runs, func() error { return runPeer(ctx, d.URLs, w) })
		}
	}
	ended := make(chan error, len(runs))
	for _, run := range runs {
		go func() { ended <- run() }()
	}
	for range runs {
		if err := <-ended; err != nil || ctx.Err() == nil {
			return errors.Join(errors.New("a worker has ended"), err)
		}
	}
	return nil
}

// connect outlasts servers that are down.
func connect(ctx context.Context, urls string) (*jetstream.Client, error) {
	var nc *reprise.Conn
	err := testkit.Poll(patience, func() (err error) {
		nc, err = reprise.Connect(context.WithoutCancel(ctx), urls, clientConfig())
		return err
	})
	if err != nil {
		return nil, err
	}
	return jetstream.New(nc, nil)
}

func (d deployment) run(ctx context.Context, js *jetstream.Client, of *workload) error {
	var consumer *jetstream.Consumer
	var letters *deadletter.Queue
	err := testkit.Poll(patience, func() (err error) {
		if consumer, err = js.Consumer(ctx, streamName, of.name); err == nil {
			letters, err = deadletter.Open(ctx, js, streamName, nil)
		}
		if ctx.Err() != nil {
			return nil
		}
		return err
	})
	if err != nil || ctx.Err() != nil {
		return err
	}
	h := &handler{of: of}
	cfg := d.config(of, canPark(js.Conn()))
	cfg.DeadLetter, cfg.Hooks = letters, []worker.Hook{h.hook()}
	w, err := worker.New(h.handleOne, cfg)
	if of.batches {
		w, err = worker.NewBatch(h.handleAll, worker.Batch{Size: 32, Wait: 50 * time.Millisecond}, cfg)
	}
	if err != nil {
		return err
	}
	if err := w.Run(ctx, consumer); err != nil {
		return fmt.Errorf("%v: %w", of, err)
	}
	return nil
}

func (d deployment) config(of *workload, parks bool) worker.Config {
	cfg := worker.Config{
		Concurrency: 64, MaxAttempts: maxAttempts, RetryMaxBytes: retryMaxBytes, PerKey: of.limits,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, nil)),
	}
	if parks {
		cfg.ParkAfter = parkAfter
	}
	if of.keys > 0 {
		cfg.Key = worker.KeyFromToken(2)
	}
	if of.batches {
		cfg.Concurrency = 4
	}
	switch d.Release % 3 {
	case 1:
		cfg.History = maxAttempts
	case 2:
		cfg.Concurrency, cfg.Prefetch = cfg.Concurrency/2, 100
	}
	if d.Flawed {
		cfg.MaxAttempts--
		cfg.PerKey.Ordered, cfg.PerKey.Shared = false, false
	}
	return cfg
}

func canPark(nc *reprise.Conn) bool { return nc.ServerInfo().AtLeast(2, 12) }

// handler carries out the fates of one workload's jobs.
type handler struct {
	of *workload
	// attempts has the worker.Attempt of each message in hand. A batch handler gets none in its context.
	attempts sync.Map
}

func (h *handler) hook() worker.Hook {
	return worker.Hook{
		Started: func(ctx context.Context, m *jetstream.Msg, a worker.Attempt) context.Context {
			h.attempts.Store(m, a)
			return ctx
		},
		Finished: func(_ context.Context, m *jetstream.Msg, _ worker.Result) { h.attempts.Delete(m) },
		BreakerChanged: func(_ context.Context, c worker.BreakerChange) {
			if c.State == worker.BreakerOpen {
				tell(report{Workload: h.of.name})
			}
		},
	}
}

func (h *handler) handleOne(ctx context.Context, m *jetstream.Msg) error {
	return h.handleAll(ctx, []*jetstream.Msg{m})[0]
}

func (h *handler) handleAll(_ context.Context, msgs []*jetstream.Msg) []error {
	start, results := now(), make([]error, len(msgs))
	for i, m := range msgs {
		j, err := parseJob(m.Data())
		if err != nil {
			results[i] = ack.Permanent(err) // The ledger finds the damage in the letter.
			continue
		}
		if j.fate == vanishes {
			continue
		}
		stored, _ := h.attempts.Load(m)
		a, _ := stored.(worker.Attempt)
		results[i] = j.errorOf(j.perform(call{N: a.N, Replays: a.Replays, Unparked: a.Unparked, Start: start}))
	}
	return results
}

// perform takes the job's time, and reports the call before the handler returns.
func (j job) perform(c call) call {
	time.Sleep(c.Start.add(j.effort()).sub(now()))
	c.ID, c.Key, c.End = j.id, j.key, now()
	c = j.decide(c)
	tell(report{j.of.name, c})
	return c
}

// tell writes without a buffer, so that no SIGKILL can leave an ack without its record.
func tell(r report) {
	if err := json.NewEncoder(os.Stdout).Encode(r); err != nil {
		os.Exit(1)
	}
}

// errorOf names the fate in the error, for the operator to select by.
func (j job) errorOf(c call) error {
	cause := errors.New(string(j.fate))
	switch c.Result {
	case failed:
		return ack.RetryAfter(c.Delay, cause)
	case refused:
		return ack.Permanent(cause)
	case snoozed:
		return ack.Snooze(c.Delay, cause)
	default:
		return nil
	}
}
