package acking

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
)

// relayPingTime is the timeout of a ping through another client.
const relayPingTime = 2 * time.Second

// Publisher is another client's connection.
type Publisher interface {
	Publish(subject string, data []byte) error
}

// watchedPublisher is a Publisher that can also identify its current link, and ping the server. The
// *nats.Conn of nats.go implements it.
type watchedPublisher interface {
	ConnectedServerId() string
	GetClientID() (uint64, error)
	FlushTimeout(timeout time.Duration) error
}

// RequestFunc sends a message, and waits for its reply.
type RequestFunc = func(ctx context.Context, subject string, data []byte) error

// Relay carries the acks of one consumer through another client.
type Relay struct {
	acker     Acker
	publisher Publisher
	watched   watchedPublisher // nil unless the publisher is one.
	request   RequestFunc
	closed    atomic.Bool

	mu       sync.Mutex
	failure  error // The first held ack that the publisher refused, since the last Flush.
	server   string
	client   uint64
	linkedAt linkID // Deliveries after this instant came on the link with these ids.
}

// NewRelay returns a relay through p. Without request, acks cannot be confirmed.
func NewRelay(p Publisher, request RequestFunc, timeout time.Duration, s Settings, l *Limits) *Relay {
	r := &Relay{publisher: p, request: request}
	if r.watched, _ = p.(watchedPublisher); r.watched == nil {
		s.ServerTimed = true
	}
	r.acker.clock, r.acker.relay, r.acker.timeout = clock.Start(), r, timeout
	r.acker.pacer = newPacer(s, r.acker.clock, r)
	r.acker.Update(l)
	return r
}

// Acker returns the Acker that sends through the relay.
func (r *Relay) Acker() *Acker { return &r.acker }

// Flush passes what is held or timed to the publisher. It returns the first error
// that the publisher gave for such an ack since the last Flush.
func (r *Relay) Flush() error {
	_ = r.acker.pacer.Flush(context.Background()) // If the ping fails, the fallbacks remain.
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.failure
	r.failure = nil
	return err
}

// Close flushes. Later acks fail with conn.ErrClosed.
func (r *Relay) Close() error {
	r.closed.Store(true)
	r.acker.pacer.Close(context.Background())
	return r.Flush()
}

func (r *Relay) current() linkID {
	if r.watched == nil {
		return 1
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	server := r.watched.ConnectedServerId()
	client, err := r.watched.GetClientID()
	if server == "" || err != nil {
		return 0
	}
	if server != r.server || client != r.client {
		// After a reconnect, the other client may still have messages of the old link buffered, and we
		// see a message only when it is wrapped. So date the new link one lease ahead: no retry is
		// timed until then.
		var unsure time.Duration
		if leases := r.acker.Limits().Leases; r.server != "" && len(leases) > 0 {
			unsure = slices.Max(leases)
		}
		r.server, r.client, r.linkedAt = server, client, r.acker.clock.Now().Add(unsure)
	}
	return r.linkedAt
}

func (r *Relay) send(f frame, now clock.Instant, _ conn.Handling) error {
	if r.closed.Load() {
		return conn.ErrClosed
	}
	return r.publisher.Publish(f.subject, f.appendBody(nil, now))
}

func (r *Relay) sendHeld(frames []frame, now clock.Instant, only linkID) {
	for i := range frames {
		if only != 0 && only != r.current() {
			return
		}
		if err := r.publisher.Publish(frames[i].subject, frames[i].appendBody(nil, now)); err != nil {
			r.mu.Lock()
			if r.failure == nil {
				r.failure = err
			}
			r.mu.Unlock()
		}
	}
}

func (r *Relay) ping(done func(answered bool)) {
	go func() { done(r.watched.FlushTimeout(relayPingTime) == nil) }()
}
