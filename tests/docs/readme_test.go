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

// buildReadme builds the README's program for the server at url.
func buildReadme(t *testing.T, url string) (program string) {
	t.Helper()
	const usualURL = "nats://127.0.0.1:4222"
	readme, err := os.ReadFile(filepath.Join(root, "README.md"))
	require.NoError(t, err)
	blocks := parsePage("README.md", string(readme)).blocks
	text := blocks[slices.IndexFunc(blocks, func(b block) bool { return b.language == "go" })].text
	require.Contains(t, text, usualURL)

	source := filepath.Join(t.TempDir(), "main.go")
	require.NoError(t, os.WriteFile(source, []byte(strings.ReplaceAll(text, usualURL, url)), 0o600))
	program = strings.TrimSuffix(source, ".go")
	build := exec.CommandContext(t.Context(), "go", "build", "-o", program, source)
	build.Dir = root
	output, err := build.CombinedOutput()
	require.NoError(t, err, string(output))
	return program
}

func TestReadmeLoopRunsAsPasted(t *testing.T) {
	t.Parallel()
	const patience, tick = time.Minute, 20 * time.Millisecond
	ctx, server := t.Context(), natstest.Start(t, nil)
	program := buildReadme(t, server.URL())
	nc, err := reprise.Connect(ctx, server.URL(), &reprise.Config{ConnectTimeout: patience})
	require.NoError(t, err)
	defer nc.Close()
	js, err := jetstream.New(nc, &jetstream.Config{Timeout: patience})
	require.NoError(t, err)

	// The first run makes the stream and the consumer. The second finds them changed.
	for run := 1; run <= 2; run++ {
		var log strings.Builder
		loop := exec.CommandContext(ctx, program)
		loop.Stderr = &log
		require.NoError(t, loop.Start())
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
		require.NoError(t, loop.Process.Signal(syscall.SIGTERM))
		require.NoError(t, loop.Wait(), log.String())
		assert.Equal(t, 1, strings.Count(log.String(), `shipping "order 7"`))
		assert.Equal(t, run == 2, consumer.CachedInfo().Config.AckWait == time.Hour)

		_, err = js.UpdateStream(ctx, jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}, MaxMsgs: 1000})
		require.NoError(t, err)
		_, err = js.UpdateConsumer(ctx, "ORDERS", jetstream.ConsumerConfig{Durable: "shipping", AckWait: time.Hour})
		require.NoError(t, err)
	}
}
