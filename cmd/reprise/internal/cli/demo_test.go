package cli_test

import (
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/cmd/reprise/internal/cli"
	"github.com/reprise-go/reprise/jetstream"
)

var demoRow = regexp.MustCompile(`^[\d.]+s (\d+) (\d) (?:- -|(\d+)ms (\d+)ms) (\d+) (.*)$`)

func TestTheDemoUsesItsOwnServerWhateverTheEnvironmentSays(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "")
	o.file(".config/nats/context.txt", "prod")
	o.file(".config/nats/context/prod.json", fmt.Sprintf(`{"url": %q}`, o.server.URL()))
	o.vars["NATS_CONTEXT"], o.vars["NATS_CREDS"] = "prod", "missing.creds"
	o.onOutput = func(string, func()) {
		stats, err := o.server.Stats(t.Context())
		assert.NoError(t, err)
		assert.Zero(t, stats.Clients)
	}
	out := o.ok("demo")

	stories, backlog := make(map[string][]string), ""
	for _, line := range words(out) {
		if row := demoRow.FindStringSubmatch(line); row != nil {
			stories[row[1]], backlog = append(stories[row[1]], row[2]+" "+row[6]), row[5]
			if row[3] != "" {
				assert.GreaterOrEqual(t, must(strconv.Atoi(row[4])), must(strconv.Atoi(row[3])), "early: %s", line)
			}
		}
	}
	assert.Equal(t, map[string][]string{
		"1001": {"1 paid"},
		"1002": {
			"1 card declined, retry in 300ms", "2 card declined, retry in 600ms", "3 card declined, retry in 1.2s",
			"4 card declined, dead letter", "1 paid",
		},
		"1003": {"1 bank busy, retry in 300ms", "2 bank busy, retry in 600ms", "3 paid"},
		"1004": {"1 rate limit, retry in 1s", "2 paid"},
		"1005": {"1 paid"},
	}, stories, out)
	assert.Contains(t, []string{"0", "1"}, backlog, "only the last ack can still be on its way")
	assert.Contains(t, out, `letter 1: order 1002, 4 attempts by billing, last error "card declined"`)
	assert.Contains(t, out, "5 orders are paid, and 0 dead letters are left.")
}

func TestTheDemoRemovesWhatItMadeAndNothingElse(t *testing.T) {
	t.Parallel()
	for interruptAt, code := range map[string]int{"A worker charges": 130, "retry in 600ms": 130, "is replayed": 130, "never": 0} {
		t.Run(interruptAt, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t, "")
			js := o.client()
			_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "REPRISE_DEMO", Subjects: []string{"orders.>"}})
			require.NoError(t, err)
			var most int
			o.onOutput = func(text string, interrupt func()) {
				if most = max(most, len(inventory(t, js))); strings.Contains(text, interruptAt) {
					interrupt()
				}
			}
			o.exits(code, "demo", "--server", o.server.URL())
			assert.Greater(t, most, 1, "the demo ran on this server")
			assert.Equal(t, []string{"REPRISE_DEMO"}, inventory(t, js))
		})
	}
}

type closedPipe struct{}

func (closedPipe) Write([]byte) (int, error) {
	return 0, &fs.PathError{Op: "write", Path: "/dev/stdout", Err: syscall.EPIPE}
}

func TestTheDemoCleansUpQuietlyWhenItsReaderHasGone(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "")
	var complaint strings.Builder
	env := cli.Env{Out: closedPipe{}, Err: &complaint, Getenv: func(name string) string { return o.vars[name] }}
	assert.Equal(t, 1, cli.Run(t.Context(), []string{"demo", "--server", o.server.URL()}, env))
	assert.Empty(t, complaint.String())
	assert.Empty(t, inventory(t, o.client()))
}
