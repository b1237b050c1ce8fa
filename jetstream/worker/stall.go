package worker

import (
	"context"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
)

const (
	// The watch reads the consumer at each stallTick while this worker's retries may be
	// filling it, and at every quietTicks otherwise, for the retries of others.
	stallTick  = time.Second
	quietTicks = 15
)

// watchStall reports a MaxAckPending that is full at two looks, with no new message
// delivered in between, though a slot is free.
func (r *run) watchStall(ctx context.Context) {
	last := r.source.CachedInfo()
	for tick := 1; wait.Sleep(ctx, stallTick) == nil; tick++ {
		if r.naks.Swap(0) == 0 && !isFull(last) && tick%quietTicks != 0 {
			continue
		}
		info, err := r.source.Info(ctx)
		if err != nil {
			continue // The feeder reports a consumer that is gone or silent.
		}
		held := len(r.pool.held(nil))
		if isFull(last) && isFull(info) && info.Delivered.Stream == last.Delivered.Stream &&
			held < min(r.cfg.Concurrency, info.NumAckPending) {
			r.report(stallProblem(info))
		}
		last = info
	}
}

func isFull(info *jetstream.ConsumerInfo) bool {
	limit := info.Config.MaxAckPending
	return limit > 0 && info.NumAckPending >= limit && info.NumPending > 0
}

func stallProblem(info *jetstream.ConsumerInfo) Problem {
	return Problem{
		Kind: ProblemStall,
		Detail: fmt.Sprintf("all %d of MaxAckPending are taken by waiting retries or messages in flight, and %d messages wait behind them",
			info.Config.MaxAckPending, info.NumPending),
		Cure: "set or lower the worker's ParkAfter, so that long delays hold no slot, or raise MaxAckPending",
	}
}
