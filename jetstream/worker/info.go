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

// infoTime is how long a read may take. After a failed read, the next may take as long as the client's
// timeout, up to five times infoTime.
const infoTime = 2 * time.Second

// infoReader reads a consumer's info for all who need a recent one. They share one request at a time.
type infoReader struct {
	ctx      context.Context
	consumer *jetstream.Consumer
	engine   *conn.Conn
	flow     *receive.Flow
	// observer, unless it is nil, is told of each read before the goroutines that wait for it are.
	observer interface{ onInfoRead(*infoRead) }

	mu      sync.Mutex
	current *infoRead // nil unless a read is under way.
	// last is the last read that has ended, and good the last that has succeeded.
	last, good atomic.Pointer[infoRead]
}

// infoRead is one request for the info. Its fields may be read once done is closed.
type infoRead struct {
	done            chan struct{}
	asked, answered clock.Instant
	info            *jetstream.ConsumerInfo
	err             error
}

// newInfoReader starts from the handle's info, which has just been read.
func newInfoReader(ctx context.Context, c *jetstream.Consumer, flow *receive.Flow) *infoReader {
	r := &infoReader{ctx: ctx, consumer: c, engine: (*conn.Conn)(c.Client().Conn()), flow: flow}
	now := r.engine.Clock().Now()
	first := &infoRead{asked: now, answered: now, info: c.CachedInfo()}
	r.last.Store(first)
	r.good.Store(first)
	return r
}

func (r *infoReader) askedAt() clock.Instant    { return r.good.Load().asked }
func (r *infoReader) answeredAt() clock.Instant { return r.good.Load().answered }

// request starts a read unless one is under way, and returns the read that is then under way.
func (r *infoReader) request() *infoRead {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current == nil {
		r.current = &infoRead{done: make(chan struct{})}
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

func (r *infoReader) perform(current *infoRead) {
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
		r.flow.LookUp() // This ends the flow if the consumer is really gone.
	}
	// Clear current before the observer is told. A caller that joined this read afterwards would miss its effect.
	r.mu.Lock()
	r.current = nil
	r.mu.Unlock()
	if r.observer != nil {
		r.observer.onInfoRead(current)
	}
	close(current.done)
}
