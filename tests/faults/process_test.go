//go:build unix

package faults_test

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// workerProcess is the test's side of a worker process.
type workerProcess struct {
	cmd    *exec.Cmd
	exited chan struct{}
	// err and log may be read once the process has exited.
	err error
	log strings.Builder
	// reach has an entry for each workload, by its name.
	reach map[string]*reach
}

// reach has the highest ids that one of our workers has had: of all jobs, and of those from the retry stream.
type reach struct{ newest, newestUnparked atomic.Int64 }

func startWorker(t *testing.T, d deployment, books ledgers) *workerProcess {
	t.Helper()
	argument, err := json.Marshal(d)
	require.NoError(t, err)
	w := &workerProcess{cmd: exec.Command(self(t), workerCommand, string(argument)), exited: make(chan struct{}), reach: map[string]*reach{}}
	for _, name := range d.Workloads {
		w.reach[name] = new(reach)
	}
	w.cmd.Env, w.cmd.Stderr = append(os.Environ(), "GORACE=atexit_sleep_ms=0 halt_on_error=1"), &w.log
	_, err = w.cmd.StdinPipe()
	require.NoError(t, err)
	reports, err := w.cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, w.cmd.Start())
	go func() {
		defer close(w.exited)
		w.follow(reports, books)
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

func (w *workerProcess) follow(reports io.Reader, books ledgers) {
	for decoder := json.NewDecoder(reports); ; {
		var r report
		if decoder.Decode(&r) != nil {
			return
		}
		l, reach, id := books.named(r.Workload), w.reach[r.Workload], int64(r.Call.ID)
		if id == 0 {
			l.breakerOpened()
			continue
		}
		l.called(r.Call)
		if !r.Call.ByPeer {
			reach.newest.Store(max(reach.newest.Load(), id))
		}
		if r.Call.Unparked {
			reach.newestUnparked.Store(max(reach.newestUnparked.Load(), id))
		}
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
	require.NoError(t, testkit.Poll(patience, func() bool { return !w.running() }), "the worker outlives the signal %q", s)
	return w.err
}
