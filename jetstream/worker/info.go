package worker

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

// infoTime is how long a read may take. After a failure it has the client's timeout, if that is longer.
const infoTime = 2 * time.Second

// infoReader reads a consumer's info for all who need a recent one, with one request at a time.
type infoReader struct {
	ctx      context.Context
	consumer *jetstream.Consumer
	engine   *conn.Conn
	flow     *receive.Flow
	// observer, unless nil, is told of each read before those who wait for it.
	observer interface{ infoRead(*reading) }

	mu      sync.Mutex
	current *reading // nil unless a read is under way.
	// last is the last read that has ended, and good the last that has succeeded.
	last, good atomic.Pointer[reading]
}

// reading is one request for the info. Its fields are set when done is closed.
type reading struct {
	done            chan struct{}
	asked, answered clock.Instant
	info            *jetstream.ConsumerInfo
	err             error
}

// newInfoReader starts from the handle's info, which has just been read.
func newInfoReader(ctx context.Context, c *jetstream.Consumer, flow *receive.Flow) *infoReader {
	r := &infoReader{ctx: ctx, consumer: c, engine: (*conn.Conn)(c.Client().Conn()), flow: flow}
	now := r.engine.Clock().Now()
	first := &reading{asked: now, answered: now, info: c.CachedInfo()}
	r.last.Store(first)
	r.good.Store(first)
	return r
}

func (r *infoReader) askedAt() clock.Instant    { return r.good.Load().asked }
func (r *infoReader) answeredAt() clock.Instant { return r.good.Load().answered }

// request starts a read unless one is under way, and returns that.
func (r *infoReader) request() *reading {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current == nil {
		r.current = &reading{done: make(chan struct{})}
		go r.perform(r.current)
	}
	return r.current
}

// read waits for a read that ends after the call.
func (r *infoReader) read(ctx context.Context) error {
	current := r.request()
	select {
	case <-current.done:
		return current.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *infoReader) perform(current *reading) {
	limit := infoTime
	if r.last.Load().err != nil {
		limit = max(limit, min(r.consumer.Client().Timeout(), 5*infoTime))
	}
	ctx, cancel := context.WithTimeout(r.ctx, limit)
	defer cancel()

	current.asked, current.err = r.engine.Clock().Now(), cmp.Or(r.engine.Ended(), reprise.ErrDisconnected)
	if r.engine.Online() { // Or the request would wait in the outbox.
		current.info, current.err = r.consumer.Info(ctx)
	}
	current.answered = r.engine.Clock().Now()
	if r.last.Store(current); current.err == nil {
		r.good.Store(current)
	} else if startup.IsNotFound(current.err) {
		r.flow.LookUp() // It ends the flow once the denial is beyond doubt.
	}
	// From here on, whoever needs the info must start a read of its own, or it could miss this one's effect.
	r.mu.Lock()
	r.current = nil
	r.mu.Unlock()
	if r.observer != nil {
		r.observer.infoRead(current)
	}
	close(current.done)
}
