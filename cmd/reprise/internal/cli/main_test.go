package cli_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/cmd/reprise/internal/cli"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
)

const patience = time.Minute

func TestMain(m *testing.M) {
	// A server that is stopped while it creates a stream leaves these two running.
	const server = "github.com/nats-io/nats-server/v2/server"
	goleak.VerifyTestMain(m, goleak.IgnoreTopFunction(server+".(*fileStore).flushStreamStateLoop"), goleak.IgnoreTopFunction(server+"/ats.Register.func1"))
}

// operator runs commands against a server of its own, with a home and an
// environment of its own.
type operator struct {
	t      *testing.T
	server *natstest.Server
	vars   map[string]string
	// env holds the input and the terminals of the next command.
	env cli.Env
	// onOutput, if set, sees all that has been written to either stream, after each write.
	onOutput func(text string, interrupt func())
}

func newOperator(t *testing.T, serverConfig string) *operator {
	t.Helper()
	server := natstest.Start(t, &natstest.Config{Text: serverConfig})
	return &operator{t: t, server: server, vars: map[string]string{"HOME": t.TempDir(), "NATS_URL": server.URL(), "NATS_TIMEOUT": "30s"}}
}

func operatorOf(t *testing.T, cluster *natstest.Cluster) *operator {
	t.Helper()
	return &operator{t: t, server: cluster.Servers()[0], vars: map[string]string{"NATS_URL": cluster.URL(), "NATS_TIMEOUT": "30s"}}
}

// offline is an operator for commands that must not connect: its URL cannot be dialled.
func offline(t *testing.T) *operator {
	t.Helper()
	return &operator{t: t, vars: map[string]string{"NATS_URL": "none://"}}
}

type result struct {
	code     int
	out, err string
}

type screen struct {
	mu      sync.Mutex
	text    strings.Builder
	changed func(string)
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text.Write(p)
	s.changed(s.text.String())
	return len(p), nil
}

func (o *operator) run(args ...string) result {
	o.t.Helper()
	ctx, interrupt := context.WithTimeout(o.t.Context(), patience)
	defer interrupt()
	changed := func(text string) {
		if o.onOutput != nil {
			o.onOutput(text, interrupt)
		}
	}
	out, errs, env := &screen{changed: changed}, &screen{changed: changed}, o.env
	env.Out, env.Err, env.Getenv = out, errs, func(name string) string { return o.vars[name] }
	if env.In == nil {
		env.In = strings.NewReader("")
	}
	code := cli.Run(ctx, args, env)
	require.NotErrorIs(o.t, ctx.Err(), context.DeadlineExceeded, "%v did not end", args)
	return result{code, out.text.String(), errs.text.String()}
}

// exits runs a command that must end with a code.
func (o *operator) exits(code int, args ...string) result {
	o.t.Helper()
	r := o.run(args...)
	require.Equal(o.t, code, r.code, "%v\n%s%s", args, r.out, r.err)
	return r
}

// ok returns the output of a command that must succeed.
func (o *operator) ok(args ...string) string {
	o.t.Helper()
	return o.exits(0, args...).out
}

// fails returns the complaint of a command that must end with a code and no output.
func (o *operator) fails(code int, args ...string) string {
	o.t.Helper()
	r := o.exits(code, args...)
	require.Empty(o.t, r.out)
	return r.err
}

// file writes a file in the operator's home, and returns its path.
func (o *operator) file(name, text string) string {
	o.t.Helper()
	path := filepath.Join(o.vars["HOME"], name)
	require.NoError(o.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(o.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// client connects to the server as an application would.
func (o *operator) client() *jetstream.Client {
	o.t.Helper()
	nc, err := reprise.Connect(o.t.Context(), o.server.URL(), &reprise.Config{ConnectTimeout: patience, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(o.t, err)
	o.t.Cleanup(func() { _ = nc.Close() })
	js, err := jetstream.New(nc, &jetstream.Config{Timeout: patience})
	require.NoError(o.t, err)
	return js
}

// inventory lists the server's streams and consumers.
func inventory(t *testing.T, js *jetstream.Client) (names []string) {
	t.Helper()
	for stream, err := range js.StreamNames(t.Context(), nil) {
		require.NoError(t, err)
		names = append(names, stream)
		for consumer, err := range js.ConsumerNames(t.Context(), stream) {
			require.NoError(t, err)
			names = append(names, stream+"/"+consumer)
		}
	}
	return names
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

// words returns the lines of a table with one space between their cells.
func words(text string) (lines []string) {
	for line := range strings.Lines(text) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return lines
}

// confirmAfter has the next question answered with yes, once something else has happened.
func (o *operator) confirmAfter(meanwhile func()) {
	o.env.In, o.onOutput = strings.NewReader("Y\r\n"), func(text string, _ func()) {
		if strings.HasSuffix(text, "[y/N] ") {
			meanwhile()
		}
	}
}
