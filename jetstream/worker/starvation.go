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
	// A client that sends delayed NAKs often enough keeps the consumer's redelivery timer from firing,
	// which "starves" that timer. Such a client has at least starvingUnacked messages unacked.
	starvingUnacked = 15
	// The pause between two looks for such a client doubles up to longestLookPause.
	longestLookPause = 30 * time.Second
	// overdueFor is how long after the due time of its last retry on the server's timer
	// the worker goes on looking.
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

// watchStarvation looks for a client that starves the timer. It looks only while the worker has retries
// that depend on the server's timer, and other clients have unacked messages too. It ends if the user
// may not subscribe to acks.
func (r *run) watchStarvation(ctx context.Context) {
	defer r.engine.EnterLoop()()
	for pause := monitorTick; wait.Sleep(ctx, pause) == nil; {
		until := r.consumerFeed.flow.ServerTimedUntil()
		if until == 0 || r.clock.Now().Sub(until) > overdueFor || r.unackedElsewhere() < starvingUnacked {
			pause = monitorTick
			continue
		}
		pause = min(2*pause, longestLookPause)
		if r.consumerFeed.info.read(ctx) != nil || r.unackedElsewhere() < starvingUnacked {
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
	return r.consumerFeed.info.good.Load().info.NumAckPending - r.consumerFeed.flow.Waiting() - r.dispatch.inHand()
}
