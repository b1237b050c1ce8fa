package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/conn"
)

// Service is one instance of a service, with an ID of its own. It is safe for many goroutines, and
// its own handlers may call its methods.
type Service struct {
	cfg Config // Resolved.
	id  string

	ready chan struct{} // Closed when the server has confirmed the first subscriptions.
	done  chan struct{} // Closed when Run returns.
	err   error         // What Run returns. It is set before done is closed.

	mu        sync.Mutex
	endpoints []*endpoint
	run       *run      // Nil before Run.
	started   time.Time // When the statistics began.
}

// New checks the config and the endpoints, and returns a service. It sends nothing.
// Its error matches [reprise.ErrInvalidConfig].
func New(cfg Config, endpoints ...Endpoint) (*Service, error) {
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	s := &Service{cfg: cfg, id: reprise.NewID(), ready: make(chan struct{}), done: make(chan struct{})}
	s.cfg.Logger = cfg.Logger.With("service", cfg.Name, "id", s.id)
	for _, e := range endpoints {
		if _, _, err := s.register(e); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// register checks an endpoint and adds it to the list. If Run has begun, it also returns the run,
// which the caller must tell to listen for the endpoint.
func (s *Service) register(settings Endpoint) (*endpoint, *run, error) {
	settings, err := settings.resolve(s.cfg.Queue)
	if err != nil {
		return nil, nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, other := range s.endpoints {
		if err := settings.checkOverlap(&other.Endpoint); err != nil {
			return nil, nil, err
		}
	}
	e := &endpoint{Endpoint: settings}
	s.endpoints = append(s.endpoints, e)
	return e, s.run, nil
}

// Add adds an endpoint, before or during Run. During Run it waits until the server has
// confirmed the subscription. If the server refuses, Add fails and the service runs on
// without the endpoint. If ctx ends first, Add returns its error and the endpoint stays.
func (s *Service) Add(ctx context.Context, e Endpoint) error {
	added, r, err := s.register(e)
	if err != nil || r == nil {
		return err
	}
	err = r.listen(ctx, added)
	if !added.served.Load() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.endpoints = slices.DeleteFunc(s.endpoints, func(e *endpoint) bool { return e == added })
	}
	return err
}

// Run answers requests, across reconnects, until ctx ends or the connection drains. It then stops
// taking new requests, spends up to [Config.Grace] on those it has received, and returns nil once
// the server has the replies. To stop the service from a handler, cancel ctx.
//
// Run stops with an error if the server refuses an endpoint's subscription, at the start or later,
// or if the connection closes. If the server refuses only the subscriptions for discovery, Run logs
// that and goes on.
//
// A Service runs only once.
func (s *Service) Run(ctx context.Context, nc *reprise.Conn) error {
	r, endpoints, err := s.begin(ctx, nc)
	if err != nil {
		return err
	}
	switch err := r.listen(context.WithoutCancel(ctx), endpoints...); {
	case err == nil:
		close(s.ready)
	case errors.Is(err, reprise.ErrDraining), errors.Is(err, reprise.ErrClosed) && (*conn.Conn)(nc).Drained():
		r.stop()
	case !errors.Is(err, ErrNotRunning):
		r.fail(err)
	}
	<-r.serving.Done()
	s.err = r.finish(s.cfg.Grace)
	close(s.done)
	return s.err
}

// begin creates the service's only run, and returns it with all endpoints, including those for
// discovery.
func (s *Service) begin(ctx context.Context, nc *reprise.Conn) (*run, []*endpoint, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case nc == nil:
		return nil, nil, fmt.Errorf("%w: Run needs a connection", reprise.ErrInvalidConfig)
	case s.run != nil:
		return nil, nil, fmt.Errorf("%w: service %q has been run before; call New for another instance", reprise.ErrInvalidConfig, s.cfg.Name)
	}
	s.run, s.started = newRun(ctx, nc, s.cfg.Logger), time.Now().UTC()
	return s.run, slices.Concat(s.endpoints, s.discoveryEndpoints()), nil
}

// WaitReady waits until Run has subscribed and the server has confirmed it. If Run has
// returned, the result is its error, or else [ErrNotRunning].
func (s *Service) WaitReady(ctx context.Context) error {
	select {
	case <-s.ready:
	case <-s.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	if isClosed(s.done) {
		return cmp.Or(s.err, ErrNotRunning)
	}
	return nil
}

// Health returns nil only while the service is subscribed and the connection is up, so it can serve
// a readiness probe. It sends nothing. The error is [ErrNotRunning] or [reprise.ErrDisconnected].
func (s *Service) Health() error {
	if !isClosed(s.ready) || s.run.serving.Err() != nil { // Nothing changes s.run once ready is closed.
		return ErrNotRunning
	}
	switch s.run.nc.Status() {
	case reprise.Connected:
		return nil
	case reprise.Draining, reprise.Closed:
		return ErrNotRunning
	default:
		return reprise.ErrDisconnected
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
