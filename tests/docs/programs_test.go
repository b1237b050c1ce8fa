//go:build unix

package docs_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/natstest"
)

const patience, tick = time.Minute, 20 * time.Millisecond

// A reader follows one page: it pastes the page's programs, and runs them against a server of its own.
type reader struct {
	t      *testing.T
	text   string // of the page
	url    string // of the server
	folder string // in which the programs run
}

func newReader(t *testing.T, pageName string) *reader {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, pageName))
	require.NoError(t, err)
	return &reader{t: t, text: string(text), url: natstest.Start(t, nil).URL(), folder: t.TempDir()}
}

// paste builds the page's Go block that contains marker, with the URL of the reader's server.
func (r *reader) paste(marker string) (program string) {
	r.t.Helper()
	const usualURL = "nats://127.0.0.1:4222"
	blocks := parsePage("", r.text).blocks
	i := slices.IndexFunc(blocks, func(b block) bool { return b.language == "go" && strings.Contains(b.text, marker) })
	require.GreaterOrEqual(r.t, i, 0, "no Go block contains %q", marker)
	require.Contains(r.t, blocks[i].text, usualURL)

	source := filepath.Join(r.t.TempDir(), "main.go")
	require.NoError(r.t, os.WriteFile(source, []byte(strings.ReplaceAll(blocks[i].text, usualURL, r.url)), 0o600))
	return r.build(source)
}

// build builds a file or a package of the module.
func (r *reader) build(target string) (program string) {
	r.t.Helper()
	program = filepath.Join(r.t.TempDir(), "program")
	build := exec.CommandContext(r.t.Context(), "go", "build", "-o", program, target)
	build.Dir = root
	output, err := build.CombinedOutput()
	require.NoError(r.t, err, string(output))
	return program
}

// command prepares a program. Its environment names the reader's server, and no saved context.
func (r *reader) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.t.Context(), program, args...)
	cmd.Dir, cmd.Env = r.folder, []string{"NATS_URL=" + r.url, "HOME=" + r.folder}
	return cmd
}

// run runs a program to its end, and returns its output.
func (r *reader) run(program string, args ...string) string {
	r.t.Helper()
	output, err := r.command(program, args...).CombinedOutput()
	require.NoError(r.t, err, string(output))
	return string(output)
}

// start starts a program that runs until stop is called. Its log is what logged returns.
func (r *reader) start(program string) (stop func()) {
	r.t.Helper()
	log, err := os.Create(filepath.Join(r.folder, "log"))
	require.NoError(r.t, err)
	defer log.Close()
	cmd := r.command(program)
	cmd.Stderr = log
	require.NoError(r.t, cmd.Start())
	return func() {
		r.t.Helper()
		require.NoError(r.t, cmd.Process.Signal(syscall.SIGTERM))
		require.NoError(r.t, cmd.Wait(), r.logged())
	}
}

func (r *reader) logged() string {
	log, _ := os.ReadFile(filepath.Join(r.folder, "log")) // An unreadable log fails the check of its content.
	return string(log)
}

// find requires that the page has a text.
func (r *reader) find(text string) {
	r.t.Helper()
	if !strings.Contains(r.text, text) { // require.Contains would print the whole page.
		r.t.Fatalf("the page does not have %q", text)
	}
}

// await waits until the started program has logged lines, which the page must show.
func (r *reader) await(lines ...string) {
	r.t.Helper()
	for _, line := range lines {
		r.find(line)
		require.EventuallyWithT(r.t, func(t *assert.CollectT) { assert.Contains(t, r.logged(), line+"\n") }, patience, tick)
	}
}

func TestReadmeWorkerRunsAsPasted(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	r := newReader(t, "README.md")
	stop := r.start(r.paste("worker.New("))
	r.await("order 1: attempt 1 failed", "order 1: attempt 2 failed", "order 1: shipped")
	stop()
}

func TestReadmeLoopRunsAsPasted(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newReader(t, "README.md")
	program := r.paste("consumer.Fetch(")
	nc, err := reprise.Connect(ctx, r.url, &reprise.Config{ConnectTimeout: patience})
	require.NoError(t, err)
	defer nc.Close()
	js, err := jetstream.New(nc, &jetstream.Config{Timeout: patience})
	require.NoError(t, err)

	// The first run makes the stream and the consumer. The second finds them changed.
	for run := 1; run <= 2; run++ {
		stop := r.start(program)
		for _, order := range []string{"order 7", ""} {
			require.Eventually(t, func() bool { _, err := js.Publish(ctx, "orders.new", []byte(order), nil); return err == nil }, patience, tick)
		}
		require.Eventually(t, func() bool {
			dead, err := deadletter.Open(ctx, js, "ORDERS", &deadletter.Config{MustExist: true})
			if err != nil {
				return false
			}
			letters, _ := dead.Count(ctx, nil)
			return letters == run
		}, patience, tick)
		consumer, err := js.Consumer(ctx, "ORDERS", "shipping")
		require.NoError(t, err)
		require.NoError(t, consumer.WaitIdle(ctx))
		stop()
		assert.Equal(t, 1, strings.Count(r.logged(), `shipping "order 7"`))
		assert.Equal(t, run == 2, consumer.CachedInfo().Config.AckWait == time.Hour)

		_, err = js.UpdateStream(ctx, jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}, MaxMsgs: 1000})
		require.NoError(t, err)
		_, err = js.UpdateConsumer(ctx, "ORDERS", jetstream.ConsumerConfig{Durable: "shipping", AckWait: time.Hour})
		require.NoError(t, err)
	}
}

func TestGettingStartedWorksAsWritten(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	r := newReader(t, "docs/getting-started.md")
	place, command, outage := r.paste("func place("), r.build("./cmd/reprise"), filepath.Join(r.folder, "outage")
	// operate runs a command line of the page, and checks a part of the output that the page shows.
	operate := func(args, want string) {
		t.Helper()
		r.find("$ reprise " + args + "\n")
		r.find(want)
		require.Contains(t, r.run(command, strings.Fields(args)...), want)
	}

	stop := r.start(r.paste("func ship("))
	r.await("waiting for orders")
	r.run(place, "order-1")
	r.await("order-1, attempt 1: acked")

	require.NoError(t, os.WriteFile(outage, nil, 0o600))
	r.run(place, "order-2")
	r.await("order-2, attempt 1: retried", "order-2, attempt 2: retried", "order-2, attempt 3: parked")
	operate("retries list ORDERS shipping", "ship order-2: the warehouse is down")
	operate("retries now ORDERS shipping", "Brought forward 1 retry")
	r.await("order-2, attempt 4: dead-lettered")
	operate("dlq summary ORDERS", "ship *: the warehouse is down")
	operate("dlq show ORDERS 1", "ship order-2: the warehouse is down")

	require.NoError(t, os.Remove(outage))
	operate("dlq replay ORDERS", "Replayed 1 dead letter")
	r.await("order-2, attempt 1: acked")
	stop()
}
