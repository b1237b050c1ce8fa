//go:build unix

package faults_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
)

const workerCommand = "work"

var errPlanned = errors.New("the job fails as planned")

// work is a worker process. Only its start is tried again: once it has had a
// message, an end of Run before SIGTERM is a failure.
func work(urls string) error {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // It ends when the test does, in whatever way.
		os.Exit(1)
	}()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var working atomic.Bool
	var err error
	eventually(func() bool {
		err = runWorker(ctx, urls, &working)
		return working.Load() || ctx.Err() != nil
	})
	return err
}

func runWorker(ctx context.Context, urls string, working *atomic.Bool) error {
	nc, err := reprise.Connect(ctx, urls, clientConfig())
	if err != nil {
		return err
	}
	defer nc.Close()
	js, err := jetstream.New(nc, nil)
	if err != nil {
		return err
	}
	consumer, err := js.Consumer(ctx, streamName, consumerName)
	if err != nil {
		return err
	}
	letters, err := deadletter.Open(ctx, js, streamName, nil)
	if err != nil {
		return err
	}
	type unparkedKey struct{}
	cfg := worker.Config{MaxAttempts: maxAttempts, DeadLetter: letters, Concurrency: 64, Hooks: []worker.Hook{{
		Started: func(ctx context.Context, _ *jetstream.Msg, a worker.Attempt) context.Context {
			working.Store(true)
			return context.WithValue(ctx, unparkedKey{}, a.Unparked)
		},
	}}}
	if canPark(nc) {
		cfg.ParkAfter = parkAfter
	}
	w, err := worker.New(func(ctx context.Context, m *jetstream.Msg) error {
		return handle(m, ctx.Value(unparkedKey{}) == true)
	}, cfg)
	if err != nil {
		return err
	}
	return w.Run(ctx, consumer)
}

func canPark(nc *reprise.Conn) bool { return nc.ServerInfo().AtLeast(2, 12) }

// handle writes its record before it returns, and unbuffered, so that no SIGKILL
// can leave an ack without one.
func handle(m *jetstream.Msg, unparked bool) error {
	j, err := parseJob(m.Data())
	if err != nil {
		return ack.Permanent(err) // The ledger finds the damage in the letter.
	}
	if j.fate == vanishes {
		return nil
	}
	time.Sleep(time.Duration(j.id%8) * time.Millisecond) // So that faults find handlers at work.
	a := j.try(int(m.Metadata().NumDelivered))
	a.Unparked = unparked
	if err := json.NewEncoder(os.Stdout).Encode(a); err != nil {
		return err
	}
	return a.result()
}

func (a attempt) result() error {
	switch {
	case a.Handled:
		return nil
	case a.Delay == 0:
		return ack.Permanent(errPlanned)
	}
	return ack.RetryAfter(a.Delay, errPlanned)
}

// workerProcess is the test's side of a worker.
type workerProcess struct {
	cmd    *exec.Cmd
	exited chan struct{}
	// err and log may be read once the process has exited.
	err error
	log strings.Builder
	// newest and newestUnparked are the highest ids that it has had from the
	// consumer and from the retry stream.
	newest, newestUnparked atomic.Int64
}

func startWorker(t *testing.T, urls string, l *ledger) *workerProcess {
	t.Helper()
	w := &workerProcess{cmd: exec.Command(self(t), workerCommand, urls), exited: make(chan struct{})}
	w.cmd.Env, w.cmd.Stderr = append(os.Environ(), "GORACE=atexit_sleep_ms=0 halt_on_error=1"), &w.log
	_, err := w.cmd.StdinPipe()
	require.NoError(t, err)
	records, err := w.cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, w.cmd.Start())
	go func() {
		defer close(w.exited)
		w.follow(records, l)
		w.err = w.cmd.Wait()
	}()
	t.Cleanup(func() {
		_ = w.cmd.Process.Kill()
		<-w.exited
		if t.Failed() && w.log.Len() > 0 {
			t.Logf("log of worker %d:\n%s", w.cmd.Process.Pid, w.log.String())
		}
	})
	return w
}

func (w *workerProcess) follow(records io.Reader, l *ledger) {
	for decoder := json.NewDecoder(records); ; {
		var a attempt
		if decoder.Decode(&a) != nil {
			return
		}
		l.attempted(a)
		newest := &w.newest
		if a.Unparked {
			newest = &w.newestUnparked
		}
		newest.Store(max(newest.Load(), int64(a.ID)))
	}
}

func (w *workerProcess) running() bool {
	select {
	case <-w.exited:
		return false
	default:
		return true
	}
}

// end returns the outcome of the process, which is nil for a clean stop.
func (w *workerProcess) end(t *testing.T, s syscall.Signal) error {
	t.Helper()
	require.NoError(t, w.cmd.Process.Signal(s), "the worker has ended by itself")
	require.True(t, eventually(func() bool { return !w.running() }), "the worker outlives the signal %q", s)
	return w.err
}
