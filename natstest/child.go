package natstest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// child is a server that runs as a child process.
type child struct {
	server  *Server
	process *os.Process
	done    chan struct{}
}

func startChild(s *Server) (instance, error) {
	cmd := exec.Command(s.cfg.Binary, "-c", s.configFile()) //nolint:gosec // The caller names the program.
	cmd.Stdout, cmd.Stderr = &s.log, &s.log
	cmd.SysProcAttr = dieWithParent()
	c := &child{server: s, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		defer close(c.done)
		// Linux sends the parent-death signal when the thread that started the child exits. So this
		// thread must live as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // The log says why it ended.
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	c.process = cmd.Process
	return c, nil
}

func (c *child) exited() <-chan struct{} { return c.done }

func (c *child) stop() {
	if c.process.Signal(os.Interrupt) == nil {
		select {
		case <-c.done:
		case <-time.After(waitTimeout):
		}
	}
	_ = c.kill() // For a server that hangs, and on Windows, which has no interrupt.
}

func (c *child) kill() error { return c.process.Kill() }

func (c *child) lameDuck() error { return signalLameDuck(c.process) }

// reload signals the server, and reads the result from its log, which is the only place where a
// refusal shows.
func (c *child) reload(ctx context.Context) error {
	mark := c.server.log.mark()
	if err := c.process.Signal(syscall.SIGHUP); err != nil {
		return err
	}
	var refusal error
	err := poll(ctx, "wait for the result", func(context.Context) error {
		log := c.server.log.since(mark)
		if _, cause, ok := strings.Cut(log, "Failed to reload server configuration: "); ok {
			refusal = errors.New(strings.TrimSpace(cause))
		} else if !strings.Contains(log, "Reloaded server configuration") {
			return errors.New("the log does not show it yet")
		}
		return nil
	})
	return errors.Join(err, refusal)
}

func (c *child) dial(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", c.server.Addr())
}

func (c *child) stepDown(ctx context.Context, g group) error {
	if g.consumer == "" {
		return c.request(ctx, "STREAM.LEADER.STEPDOWN."+g.stream, "")
	}
	return c.request(ctx, "CONSUMER.LEADER.STEPDOWN."+g.stream+"."+g.consumer, "")
}

// canPlace creates and deletes a test stream, because monitoring does not show which peers the
// leader would use.
func (c *child) canPlace(ctx context.Context, replicas int) error {
	const (
		stream = "natstest-probe"
		// reportInterval is longer than a server takes to report to a new peer.
		reportInterval = 2 * time.Second
	)
	err := c.request(ctx, "STREAM.CREATE."+stream, fmt.Sprintf(`{"name":%q,"storage":"memory","num_replicas":%d}`, stream, replicas))
	if err == nil {
		return c.request(ctx, "STREAM.DELETE."+stream, "")
	}
	if !errors.Is(err, errRefused) {
		return err
	}
	select {
	case <-time.After(reportInterval):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
