package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
)

const (
	// A client that starves a consumer's timer has at least starvingUnacked messages waiting on it.
	starvingUnacked = 15
	// The pause between two looks for such a client doubles up to longestLookPause.
	longestLookPause = 30 * time.Second
	// overdueFor is how long after its time a retry on the server's timer is a reason to look.
	overdueFor = 10 * time.Second
)

// findStarvation listens to the consumer's NAKs for up to 1.5 s.
func findStarvation(ctx context.Context, c *jetstream.Consumer) (p Problem, found bool, err error) {
	run, err := acking.WatchNaks(ctx, (*conn.Conn)(c.Client().Conn()), c.Stream(), c.Name())
	if err != nil || !run.Starves() {
		return p, false, err
	}
	return Problem{
		Kind: ProblemUnpaced,
		Detail: fmt.Sprintf("an unpaced client sends about %.0f delayed NAKs a second, which starves the consumer's redelivery timer: "+
			"expired leases, and retries with a delay beyond the lease, come back late or not at all", float64(run.Naks)/run.Length().Seconds()),
		Cure: "pace that client's NAKs, for nats.go with jetstream.Bridge, or give the worker a ParkAfter of at most half the consumer's AckWait",
	}, true, nil
}

// watchStarvation looks for an unpaced client while the worker has retries on the server's
// timer, and others have messages too. It ends if the user may not listen to acks.
func (r *run) watchStarvation(ctx context.Context) {
	defer r.engine.EnterLoop()()
	for pause := tick; wait.Sleep(ctx, pause) == nil; {
		until := r.source.flow.ServerTimedUntil()
		if until == 0 || r.clock.Now().Sub(until) > overdueFor || r.unackedElsewhere() < starvingUnacked {
			pause = tick
			continue
		}
		pause = min(2*pause, longestLookPause)
		if r.source.info.read(ctx) != nil || r.unackedElsewhere() < starvingUnacked {
			continue // The last info was old.
		}
		switch p, found, err := findStarvation(ctx, r.consumer); {
		case errors.Is(err, reprise.ErrPermission):
			return
		case found:
			r.problems.report(p)
		}
	}
}

// unackedElsewhere counts the messages that other clients hold or have NAKed, and our own overdue retries.
func (r *run) unackedElsewhere() int {
	return r.source.info.good.Load().info.NumAckPending - r.source.flow.Waiting() - r.dispatch.held()
}
