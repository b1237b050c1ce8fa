package worker_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// ledgerVariable makes the test binary an ordered worker. It holds the server's URL and a folder.
const ledgerVariable = "REPRISE_TEST_LEDGER_WORKER"

// ledgerWorker writes a line to the file "calls" as each call begins, and another if it
// succeeds. The account "stuck" fails until the file "repaired" exists.
func ledgerWorker(url, dir string) error {
	ctx := context.Background()
	calls, err := os.OpenFile(filepath.Join(dir, "calls"), os.O_APPEND|os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	nc, err := reprise.Connect(ctx, url, &reprise.Config{Logger: testkit.Silent, ReconnectDelay: func(int) time.Duration { return 2 * tick }})
	if err != nil {
		return err
	}
	js, err := jetstream.New(nc, &jetstream.Config{Timeout: patience})
	if err != nil {
		return err
	}
	c, err := js.Consumer(ctx, "S", "C")
	if err != nil {
		return err
	}
	w, err := worker.New(func(ctx context.Context, m *jetstream.Msg) error {
		_, _ = fmt.Fprintln(calls, "begun", keyOf(m), numberOf(m), os.Getpid())
		workFor(2 * time.Millisecond)
		if _, err := os.Stat(filepath.Join(dir, "repaired")); keyOf(m) == "stuck" && err != nil {
			return err
		}
		if err := unreliable(ctx, m); err != nil {
			return err
		}
		_, err := fmt.Fprintln(calls, "done", keyOf(m), numberOf(m), os.Getpid())
		return err
	}, ordered())
	if err != nil {
		return err
	}
	return w.Run(ctx, c)
}

func runLedgerWorkerIfAsked() {
	if url, dir, asked := strings.Cut(os.Getenv(ledgerVariable), " "); asked {
		log.Fatal(ledgerWorker(url, dir))
	}
}

// ledger is what the workers' file says so far.
type ledger struct {
	done      map[string]int // The last message of each account that has succeeded.
	total     int
	outOfTurn []string
	lastPID   int
}

func readLedger(dir string) ledger {
	l := ledger{done: map[string]int{}}
	text, _ := os.ReadFile(filepath.Join(dir, "calls"))
	for line := range strings.Lines(string(text)) {
		var event, account string
		var n, pid int
		if _, err := fmt.Sscanf(line, "%s %s %d %d\n", &event, &account, &n, &pid); err != nil || !strings.HasSuffix(line, "\n") {
			break // It is being written.
		}
		if l.lastPID = pid; n > l.done[account]+1 {
			l.outOfTurn = append(l.outOfTurn, line)
		}
		if event == "done" && n > l.done[account] {
			l.done[account], l.total = n, l.total+1
		}
	}
	return l
}

func TestOrderHoldsThroughSIGKILLAndAServerRestart(t *testing.T) {
	t.Parallel()
	const each = 30
	f, dir, accounts := startKeyed(t, leaseOf(2*shortLease)), t.TempDir(), append(numbered("a", 99), "stuck")
	self, err := os.Executable()
	require.NoError(t, err)
	var workers []*os.Process
	for range 3 {
		cmd := exec.CommandContext(t.Context(), self)
		cmd.Env = append(os.Environ(), ledgerVariable+"="+f.URL+" "+dir)
		require.NoError(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() })
		workers = append(workers, cmd.Process)
	}
	awaitTotal := func(n int) { f.awaitCount(n, "successes", func() int { return readLedger(dir).total }) }

	f.publishKeys(1, each/2, accounts...)
	awaitTotal(300)
	active := readLedger(dir).lastPID
	require.NoError(t, workers[slices.IndexFunc(workers, func(p *os.Process) bool { return p.Pid == active })].Kill())
	f.publishKeys(each/2+1, each, accounts...)
	awaitTotal(1500)
	require.NoError(t, f.Server.Restart(t.Context()))
	awaitTotal(99 * each)
	assert.Zero(t, readLedger(dir).done["stuck"])

	require.NoError(t, os.WriteFile(filepath.Join(dir, "repaired"), nil, 0o600))
	awaitTotal(100 * each)
	f.awaitIdle()
	assert.Empty(t, readLedger(dir).outOfTurn)
}

func TestMessageOnAShelfThatKillsTheProcessIsDeadLettered(t *testing.T) {
	t.Parallel()
	f := startKeyed(t, leaseOf(shortLease))
	f.publishOn("s.a", "first", "poison", "bystander")
	shelver := f.run(oneAnHour(), succeed)
	f.awaitBacklog(worker.Backlog{Parked: 2})
	shelver.stop()
	assert.GreaterOrEqual(t, f.restartDoomedWorker(), 2)
	require.Equal(t, []string{"poison"}, f.letterBodies())
	assert.Equal(t, worker.ErrCrashed.Error(), f.letters()[0].Error)
}
