package natstest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"testing"
)

// ErrStopped is the error of a call that needs a running server.
var ErrStopped = errors.New("natstest: the server is stopped")

// instance is one run of a server, embedded or as a child process.
type instance interface {
	// exited is closed once the run has ended.
	exited() <-chan struct{}
	// stop, kill and lameDuck begin the end of the run. They need not wait for it.
	stop()
	kill() error
	lameDuck() error
	reload(ctx context.Context) error
	dial(ctx context.Context) (net.Conn, error)
	stepDown(ctx context.Context, g group) error
	// canPlace is called on the meta leader. It fails until that can place the given number of
	// replicas.
	canPlace(ctx context.Context, replicas int) error
}

// Server is one nats-server. It keeps its ports and its store across restarts.
// Its methods are safe for concurrent use.
type Server struct {
	name, dir              string
	client, monitor, route *port
	websocket              *port // Nil without Config.WebSocket.
	routes                 []string
	log                    logTail
	cfg                    Config

	change sync.Mutex // Orders starts, stops and reloads.
	text   string     // The configuration text in force.
	closed bool

	mu  sync.Mutex
	run instance
}

// Start returns a server that is ready for clients, or fails the test. When the
// test ends it closes the server, and shows the server's log if the test failed.
func Start(tb testing.TB, cfg *Config) *Server {
	tb.Helper()
	s, err := NewServer(tb.Context(), cfg)
	if err != nil {
		tb.Fatal(err)
	}
	s.closeAfter(tb)
	return s
}

// NewServer returns a server that is ready for clients. The context bounds the
// start only. The caller must close the server.
func NewServer(ctx context.Context, cfg *Config) (*Server, error) {
	s, err := prepare("n1", cfg, false)
	if err != nil {
		return nil, err
	}
	if err := s.Restart(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// prepare reserves the ports and creates the directory of a server, without starting it.
func prepare(name string, cfg *Config, clustered bool) (*Server, error) {
	dir, err := os.MkdirTemp("", "natstest-")
	if err != nil {
		return nil, fmt.Errorf("natstest: %w", err)
	}
	s := &Server{name: name, dir: dir, cfg: cfg.withDefaults()}
	s.text = s.cfg.Text
	ports := []**port{&s.client, &s.monitor}
	if clustered {
		ports = append(ports, &s.route)
	}
	if s.cfg.WebSocket {
		ports = append(ports, &s.websocket)
	}
	for _, p := range ports {
		if *p, err = reservePort(); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func (s *Server) closeAfter(tb testing.TB) {
	tb.Helper()
	tb.Cleanup(func() {
		if tb.Failed() {
			tb.Logf("log of server %s at %s:\n%s", s.name, s.Addr(), lastLines(s.Log(), 20))
		}
		if err := s.Close(); err != nil {
			tb.Error(err)
		}
	})
}

// Name returns the name by which the server introduces itself: n1, n2 or n3.
func (s *Server) Name() string { return s.name }

// Addr returns the host and port for clients.
func (s *Server) Addr() string { return s.client.addr() }

// URL returns the URL for clients.
func (s *Server) URL() string { return "nats://" + s.Addr() }

// WebSocketURL returns the ws:// URL for clients, or "" without [Config.WebSocket].
func (s *Server) WebSocketURL() string {
	if s.websocket == nil {
		return ""
	}
	return "ws://" + s.websocket.addr()
}

// MonitorURL returns the base URL of the server's HTTP monitoring, for /connz and the like.
func (s *Server) MonitorURL() string { return "http://" + s.monitor.addr() }

// Log returns the end of the server's log, over all its runs.
func (s *Server) Log() string { return s.log.since(0) }

// Running reports whether the server is running.
func (s *Server) Running() bool {
	_, err := s.running()
	return err == nil
}

func (s *Server) running() (instance, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.run == nil {
		return nil, ErrStopped
	}
	select {
	case <-s.run.exited():
		return nil, ErrStopped
	default:
		return s.run, nil
	}
}

// DialContext connects to an embedded server in memory, without a socket, and to a child process
// over TCP. It ignores its network and address arguments, which are there so that a Server can
// stand in for a [net.Dialer].
func (s *Server) DialContext(ctx context.Context, _, _ string) (net.Conn, error) {
	run, err := s.running()
	if err != nil {
		return nil, err
	}
	return run.dial(ctx)
}

// Stop shuts the server down gracefully and returns when it has exited. It does nothing to a
// stopped server.
func (s *Server) Stop() {
	s.change.Lock()
	defer s.change.Unlock()
	s.stop()
}

func (s *Server) stop() {
	if run, err := s.running(); err == nil {
		run.stop()
		<-run.exited()
	}
}

// Kill ends a child process with SIGKILL, so that it flushes nothing and notifies no one, and
// returns when it has exited. An embedded server cannot be killed: it keeps running, and the error
// matches [errors.ErrUnsupported].
func (s *Server) Kill() error {
	run, err := s.running()
	if err != nil {
		return err
	}
	if err := run.kill(); err != nil {
		return fmt.Errorf("natstest: kill %s: %w", s.name, err)
	}
	<-run.exited()
	return nil
}

// LameDuck puts the server in lame duck mode and returns when it has exited. The server gives up
// its leaderships, warns its clients, waits half a second (or the lame_duck_grace_period in
// [Config.Text]) and closes about one client a second.
func (s *Server) LameDuck(ctx context.Context) error {
	run, err := s.running()
	if err != nil {
		return err
	}
	if err := run.lameDuck(); err != nil {
		return fmt.Errorf("natstest: lame duck %s: %w", s.name, err)
	}
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	select {
	case <-run.exited():
		return nil
	case <-ctx.Done():
		return fmt.Errorf("natstest: lame duck %s: %w", s.name, ctx.Err())
	}
}

// Restart stops the server if it is running, starts it on the same ports and store, and returns
// when it accepts clients. In a cluster, call [Cluster.WaitReady] afterwards to wait until it has
// caught up.
func (s *Server) Restart(ctx context.Context) error {
	s.change.Lock()
	defer s.change.Unlock()
	if s.closed {
		return fmt.Errorf("natstest: start %s: the server is closed", s.name)
	}
	s.stop()
	if err := s.writeConfig(s.text); err != nil {
		return err
	}
	start := startEmbedded
	if s.cfg.Binary != "" {
		start = startChild
	}
	mark := s.log.mark()
	run, err := start(s)
	if err != nil {
		return fmt.Errorf("natstest: start %s: %w", s.name, err)
	}
	s.mu.Lock()
	s.run = run
	s.mu.Unlock()

	err = poll(ctx, "start "+s.name, func(ctx context.Context) error {
		if !s.Running() {
			return finalError{fmt.Errorf("the server exited: %s", lastLines(s.log.since(mark), 5))}
		}
		return s.get(ctx, "/healthz?js-enabled-only=true", &struct{}{})
	})
	if err != nil {
		s.stop()
	}
	return err
}

// Reload replaces [Config.Text] and returns when the running server has applied it. If the server
// refuses the text, the old one stays in force. On a stopped server, Reload saves the text
// unchecked for the next start. Use that to change settings that cannot be reloaded.
func (s *Server) Reload(ctx context.Context, text string) error {
	s.change.Lock()
	defer s.change.Unlock()
	if run, err := s.running(); err == nil {
		if err := s.writeConfig(text); err != nil {
			return err
		}
		if err := run.reload(ctx); err != nil {
			return fmt.Errorf("natstest: reload %s: %w", s.name, err)
		}
	}
	s.text = text
	return nil
}

// Close stops the server for good, deletes its store and frees its ports.
func (s *Server) Close() error {
	s.change.Lock()
	defer s.change.Unlock()
	s.stop()
	s.closed = true
	s.client.release()
	s.monitor.release()
	s.route.release()
	s.websocket.release()
	if err := os.RemoveAll(s.dir); err != nil {
		return fmt.Errorf("natstest: %w", err)
	}
	return nil
}
