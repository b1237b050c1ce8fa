package bucket

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
)

// LocalAPIPrefix is the API prefix of a client that has no domain or custom prefix.
const LocalAPIPrefix = "$JS.API"

// Bound gives ctx the client's timeout unless it has a deadline.
func Bound(ctx context.Context, js *jetstream.Client) (context.Context, context.CancelFunc) {
	if _, bounded := ctx.Deadline(); bounded {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, js.Timeout())
}

// boundOptional sets a short timeout for an optional request, so that the call has time left to go
// on without the reply.
func boundOptional(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := 2 * time.Second
	if deadline, bounded := ctx.Deadline(); bounded {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	return context.WithTimeout(ctx, timeout)
}

// Each makes a request for each argument, all at once, and returns the outcomes in that order.
func Each[A, R any](arguments []A, request func(A) (R, error)) ([]R, []error) {
	results, errs := make([]R, len(arguments)), make([]error, len(arguments))
	var requests sync.WaitGroup
	for i, argument := range arguments {
		requests.Go(func() { results[i], errs[i] = request(argument) })
	}
	requests.Wait()
	return results, errs
}

// interval is a period during which something is assumed to be true. The zero value has already
// ended.
type interval struct {
	end atomic.Pointer[time.Time]
}

func (i *interval) begin(length time.Duration) { i.end.Store(new(time.Now().Add(length))) }

func (i *interval) holds() bool {
	end := i.end.Load()
	return end != nil && time.Now().Before(*end)
}

// refusal remembers for a while that the user has no permission for a request. It is not tried
// again meanwhile, because the server logs each refusal and the connection reports it.
type refusal struct{ interval }

// unlessRefused makes a request, or fails with [reprise.ErrPermission] if it was refused lately.
func unlessRefused[T any](r *refusal, request func() (*T, error)) (*T, error) {
	if r.holds() {
		return nil, reprise.ErrPermission
	}
	result, err := request()
	if errors.Is(err, reprise.ErrPermission) {
		r.begin(time.Minute)
	}
	return result, err
}
