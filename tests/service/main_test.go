// These tests drive package service through its public API, against real servers and nats.go's micro.
package service_test

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/service"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const patience = testkit.Patience

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	testkit.Main(m)
}

func patient(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func startServer(t *testing.T, text string) *natstest.Server {
	t.Helper()
	return natstest.Start(t, &natstest.Config{Text: text, NoJetStream: true})
}

func connectWith(t *testing.T, url string, cfg reprise.Config) *reprise.Conn {
	t.Helper()
	return testkit.Connect(t, url, &cfg, nil).Conn
}

func connect(t *testing.T, url string) *reprise.Conn {
	t.Helper()
	return connectWith(t, url, reprise.Config{})
}

// An instance is a service whose Run has been called.
type instance struct {
	*service.Service

	t    *testing.T
	nc   *reprise.Conn
	log  *logBuffer
	stop context.CancelFunc
	done chan struct{}
	err  error
}

// launch runs a service until the test ends. It is stock 1.0.0, unless cfg says otherwise.
func launch(t *testing.T, nc *reprise.Conn, cfg service.Config, endpoints ...service.Endpoint) *instance {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	in := &instance{t: t, nc: nc, log: new(logBuffer), stop: stop, done: make(chan struct{})}
	cfg.Name, cfg.Version, cfg.Grace = cmp.Or(cfg.Name, "stock"), cmp.Or(cfg.Version, "1.0.0"), cmp.Or(cfg.Grace, patience)
	cfg.Logger = slog.New(slog.NewTextHandler(in.log, nil))
	var err error
	in.Service, err = service.New(cfg, endpoints...)
	require.NoError(t, err)
	go func() {
		defer close(in.done)
		in.err = in.Run(ctx, nc)
	}()
	t.Cleanup(func() { <-in.done })
	return in
}

// serve returns a service that listens, on a connection of its own.
func serve(t *testing.T, url string, cfg service.Config, endpoints ...service.Endpoint) *instance {
	t.Helper()
	in := launch(t, connect(t, url), cfg, endpoints...)
	require.NoError(t, in.WaitReady(patient(t)))
	return in
}

// serveOne starts a server and a service with one endpoint, and connects a caller.
func serveOne(t *testing.T, cfg service.Config, e service.Endpoint) (in *instance, caller *reprise.Conn) {
	t.Helper()
	url := startServer(t, "").URL()
	return serve(t, url, cfg, e), connect(t, url)
}

// result waits for Run to return.
func (in *instance) result() error {
	in.t.Helper()
	testkit.Receive(in.t, in.done)
	return in.err
}

func (in *instance) counts() service.EndpointStats { return in.Stats().Endpoints[0] }

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func echo(_ context.Context, request *msg.Msg) (*msg.Msg, error) { return request, nil }

// A gate is an echo handler that waits until it is opened, whatever its context says.
type gate struct {
	entered chan context.Context
	opened  chan struct{}
	open    func()
}

func newGate(t *testing.T) *gate {
	t.Helper()
	g := &gate{entered: make(chan context.Context, 100), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(t.Context(), g.open)
	return g
}

func (g *gate) handle(ctx context.Context, request *msg.Msg) (*msg.Msg, error) {
	g.entered <- ctx
	<-g.opened
	return request, nil
}

// text returns the payload of a reply, or the text of its error.
func text(reply *msg.Msg, err error) string {
	if reply, err = service.CheckReply(reply, err); err != nil {
		return err.Error()
	}
	return string(reply.Data)
}

func call(t *testing.T, nc *reprise.Conn, subject, data string) string {
	t.Helper()
	return text(nc.Request(patient(t), subject, []byte(data)))
}

// send makes requests without waiting for their replies, and returns once the server has them.
func send(t *testing.T, nc *reprise.Conn, subject string, payloads ...string) (replies *reprise.Subscription) {
	t.Helper()
	replies, err := nc.Subscribe(nc.NewInbox(), nil)
	require.NoError(t, err)
	for _, data := range payloads {
		require.NoError(t, nc.PublishMsg(patient(t), &msg.Msg{Subject: subject, Reply: replies.Subject(), Data: []byte(data)}))
	}
	require.NoError(t, nc.Flush(patient(t)))
	return replies
}

// next waits for some replies.
func next(t *testing.T, replies *reprise.Subscription, count int) (texts []string) {
	t.Helper()
	for range count {
		reply, err := replies.Next(patient(t))
		require.NoError(t, err)
		texts = append(texts, text(reply, nil))
	}
	return texts
}

// settle returns when all that one connection has sent has reached another.
func settle(t *testing.T, from, to *reprise.Conn) {
	t.Helper()
	require.NoError(t, from.Flush(patient(t)))
	require.NoError(t, to.Flush(patient(t)))
}
