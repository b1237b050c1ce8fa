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

const (
	// infoTime is how long a read may take. After a failed read, the next may take as long as the client's
	// timeout, up to five times infoTime.
	infoTime = 2 * time.Second
	// askAgainEvery is how often a read repeats its request while there is no answer. A cluster drops
	// requests during an election, and no retry starts until a read has succeeded.
	askAgainEvery = 750 * time.Millisecond
)

// infoReader reads a consumer's info for all who need a recent one. They share one read at a time.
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

// infoRead is one read of the info. Its answer may be used once done is closed.
type infoRead struct {
	done chan struct{}
	infoAnswer
}

// infoAnswer is the result of one request for the info.
type infoAnswer struct {
	asked, answered clock.Instant
	info            *jetstream.ConsumerInfo
	err             error
}

// newInfoReader starts from the handle's info, which has just been read.
func newInfoReader(ctx context.Context, c *jetstream.Consumer, flow *receive.Flow) *infoReader {
	r := &infoReader{ctx: ctx, consumer: c, engine: (*conn.Conn)(c.Client().Conn()), flow: flow}
	now := r.engine.Clock().Now()
	first := &infoRead{infoAnswer: infoAnswer{asked: now, answered: now, info: c.CachedInfo()}}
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

	current.infoAnswer = firstAnswer(ctx, r.ask)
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

func (r *infoReader) ask(ctx context.Context) infoAnswer {
	a := infoAnswer{asked: r.engine.Clock().Now(), err: cmp.Or(r.engine.Ended(), reprise.ErrDisconnected)}
	if r.engine.Online() { // Or the request would wait in the outbox.
		a.info, a.err = r.consumer.Info(ctx)
	}
	a.answered = r.engine.Clock().Now()
	return a
}

// firstAnswer asks again and again until one request has a result. It leaves the earlier requests
// open, since on a slow link theirs will be the first.
func firstAnswer(ctx context.Context, ask func(context.Context) infoAnswer) infoAnswer {
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	first := make(chan infoAnswer, 1)
	for again := time.Tick(askAgainEvery); ; {
		asking.Go(func() {
			select {
			case first <- ask(ctx):
			default:
			}
		})
		select {
		case a := <-first:
			return a
		case <-again:
		}
	}
}
