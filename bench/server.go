package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
)

const (
	streamName    = "BENCH"
	streamSubject = "bench.orders"
	consumerName  = "bench"
)

// An endpoint tells a client where the server is.
type endpoint struct {
	Addr, Monitor string
	Certificate   []byte // Empty without TLS.
	WebSocket     string // The URL for the clients, if they are to use WebSocket.
}

func (e endpoint) url() string { return cmp.Or(e.WebSocket, e.Addr) }

func (e endpoint) tlsConfig() *tls.Config {
	if len(e.Certificate) == 0 {
		return nil
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(e.Certificate)
	return &tls.Config{RootCAs: roots, ServerName: "127.0.0.1", MinVersion: tls.VersionTLS12}
}

// A server is the handle of a server process. Its admin connection prepares and checks the runs of every client alike.
type server struct {
	endpoint
	admin   *natsClient
	process *exec.Cmd
	stdin   io.Closer
}

func startServer(ctx context.Context, kind serverKind) (*server, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// The context does not kill the process, since that would leave its store behind.
	cmd := exec.CommandContext(context.WithoutCancel(ctx), self) //nolint:gosec // It runs this very program.
	cmd.Env, cmd.Stderr = append(os.Environ(), serveVariable+"="+string(kind)), os.Stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &server{process: cmd, stdin: stdin}
	if err = json.NewDecoder(stdout).Decode(&s.endpoint); err == nil {
		s.admin, err = dialNATS(s.endpoint, natsDefault)
	}
	if err != nil {
		s.stop()
		return nil, fmt.Errorf("start the server: %w", err)
	}
	return s, nil
}

func (s *server) stop() {
	if s.admin != nil {
		s.admin.close()
	}
	_ = s.stdin.Close()
	_ = s.process.Wait() // It reports its own errors.
}

// awaitReceived gives the count a second to reach n, since the server can answer a flush before it counts.
func (s *server) awaitReceived(ctx context.Context, n int) (int, error) {
	for deadline := time.Now().Add(time.Second); ; time.Sleep(5 * time.Millisecond) {
		if got, err := s.received(ctx); err != nil || got >= n || time.Now().After(deadline) {
			return got, err
		}
	}
}

// received returns how many messages the server has read from its newest connection: the one being measured.
func (s *server) received(ctx context.Context) (int, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.Monitor+"/connz", http.NoBody)
	if err != nil {
		return 0, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	var report struct {
		Connections []struct {
			In int `json:"in_msgs"`
		} `json:"connections"`
	}
	err = json.NewDecoder(resp.Body).Decode(&report)
	if err != nil || len(report.Connections) == 0 {
		return 0, err
	}
	return report.Connections[len(report.Connections)-1].In, nil
}

// resetStream replaces the stream with an empty one.
func (s *server) resetStream(ctx context.Context, storage natsjs.StorageType, replicas int) (natsjs.Stream, error) {
	if err := s.admin.js.DeleteStream(ctx, streamName); err != nil && !errors.Is(err, natsjs.ErrStreamNotFound) {
		return nil, err
	}
	return s.admin.js.CreateStream(ctx, natsjs.StreamConfig{
		Name: streamName, Subjects: []string{streamSubject}, Storage: storage, Replicas: replicas,
	})
}

// resetConsumer replaces the consumer with one at the start of the stream. A MaxAckPending of 0 means no limit.
func (s *server) resetConsumer(ctx context.Context, cfg natsjs.ConsumerConfig) (natsjs.Consumer, error) {
	if err := s.admin.js.DeleteConsumer(ctx, streamName, consumerName); err != nil && !errors.Is(err, natsjs.ErrConsumerNotFound) {
		return nil, err
	}
	cfg.Durable, cfg.MaxAckPending = consumerName, cmp.Or(cfg.MaxAckPending, -1)
	return s.admin.js.CreateConsumer(ctx, streamName, cfg)
}

// awaitConsumer waits until the consumer's counts of deliveries and of unacked messages are exactly
// as given.
func awaitConsumer(ctx context.Context, c natsjs.Consumer, delivered, unacked int) error {
	for {
		info, err := c.Info(ctx)
		if err != nil {
			last := c.CachedInfo()
			return fmt.Errorf("the server counts %d deliveries and %d unacknowledged, want %d and %d: %w",
				last.Delivered.Consumer, last.NumAckPending, delivered, unacked, err)
		}
		if int(info.Delivered.Consumer) == delivered && info.NumAckPending == unacked {
			return nil
		}
		time.Sleep(5 * time.Millisecond)
	}
}
