package natstest

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/nats-io/nats-server/v2/server"
)

// embedded is a server that runs in this process.
type embedded struct {
	srv        *server.Server
	configFile string
	done       chan struct{}
}

func startEmbedded(s *Server) (instance, error) {
	e := &embedded{configFile: s.configFile(), done: make(chan struct{})}
	opts, err := e.options()
	if err != nil {
		return nil, err
	}
	if e.srv, err = server.NewServer(opts); err != nil {
		return nil, err
	}
	log := logger{tail: &s.log, fatal: make(chan string, 1)}
	e.srv.SetLogger(log, opts.Debug, opts.Trace)
	e.srv.Start()
	go func() {
		defer close(e.done)
		e.srv.WaitForShutdown()
	}()
	select {
	case message := <-log.fatal:
		e.stop()
		<-e.done
		return nil, errors.New(message)
	default:
		return e, nil
	}
}

func (e *embedded) options() (*server.Options, error) {
	opts, err := server.ProcessConfigFile(e.configFile)
	if err != nil {
		return nil, err
	}
	// The server must not take over the signals or the standard error of the process.
	opts.NoSigs, opts.NoLog = true, true
	return opts, nil
}

func (e *embedded) exited() <-chan struct{} { return e.done }

func (e *embedded) stop() { e.srv.Shutdown() }

func (*embedded) kill() error {
	return fmt.Errorf("%w: only a child process can be killed; set Config.Binary or %s", errors.ErrUnsupported, binaryVariable)
}

func (e *embedded) lameDuck() error {
	go e.srv.LameDuckShutdown()
	return nil
}

func (e *embedded) reload(context.Context) error {
	opts, err := e.options()
	if err != nil {
		return err
	}
	return e.srv.ReloadOptions(opts)
}

func (e *embedded) dial(context.Context) (net.Conn, error) { return e.srv.InProcessConn() }

func (e *embedded) stepDown(_ context.Context, g group) error {
	if g.consumer == "" {
		return e.srv.JetStreamStepdownStream(g.account, g.stream)
	}
	return e.srv.JetStreamStepdownConsumer(g.account, g.stream, g.consumer)
}

func (e *embedded) canPlace(_ context.Context, replicas int) error {
	if n := len(e.srv.JetStreamClusterPeers()); n < replicas {
		return fmt.Errorf("the leader has heard from %d of %d servers", n, replicas)
	}
	return nil
}
