package demo

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
)

type order struct {
	id string
	// failures is how many attempts fail with err.
	failures int
	err      error
}

var (
	errBusy     = errors.New("bank busy")
	errDeclined = errors.New("card declined")

	orders = []order{
		{id: "1001"},
		{id: "1002", failures: maxAttempts, err: errDeclined},
		{id: "1003", failures: 2, err: errBusy},
		{id: "1004", failures: 1, err: ack.RetryAfter(time.Second, errors.New("rate limit"))},
		{id: "1005"},
	}
)

// shop is the application: a handler, and a hook that reports its attempts.
type shop struct {
	cardRenewed atomic.Bool
	attempts    chan attempt
}

// attempt is one call of the handler, and what the worker made of it.
type attempt struct {
	order string
	at    time.Time
	worker.Result
}

func newShop() *shop {
	return &shop{attempts: make(chan attempt, 4*maxAttempts*len(orders))}
}

func (s *shop) charge(_ context.Context, m *jetstream.Msg) error {
	for _, o := range orders {
		if o.id == string(m.Data()) && int(m.Metadata().NumDelivered) <= o.failures && !s.cardRenewed.Load() {
			return o.err
		}
	}
	return nil
}

type startKey struct{}

// hook reports each attempt. The channel has room for all of them.
func (s *shop) hook() worker.Hook {
	return worker.Hook{
		Started: func(ctx context.Context, _ *jetstream.Msg, _ worker.Attempt) context.Context {
			return context.WithValue(ctx, startKey{}, time.Now())
		},
		Finished: func(ctx context.Context, m *jetstream.Msg, r worker.Result) {
			began, _ := ctx.Value(startKey{}).(time.Time)
			s.attempts <- attempt{string(m.Data()), began, r}
		},
	}
}
