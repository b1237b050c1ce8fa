package worker

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
)

// Breaker configures a circuit breaker, of which each key gets its own. The breaker opens after a number of
// consecutive failures, and the key's messages then wait. After each cooldown it lets one message through, as a
// probe. When a probe succeeds the breaker closes, and the key's backlog runs within its limits.
//
// [ack.Permanent] errors and snoozes do not count as failures.
type Breaker struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Failures is how many consecutive failures open the breaker. 0 means 5.
	Failures int
	// Cooldown gives the time until the next probe. The attempt number that it gets is 1 when the breaker opens,
	// and one more for each probe that has failed. nil means 5 s, doubling up to 5 minutes.
	Cooldown ack.Policy
}

// BreakerState is the state of a key's breaker.
type BreakerState uint8

const (
	// BreakerClosed lets the key's messages run.
	BreakerClosed BreakerState = iota + 1
	// BreakerOpen makes the key's messages wait.
	BreakerOpen
	// BreakerHalfOpen means that a probe is running.
	BreakerHalfOpen
)

// String returns "closed", "open" or "half-open".
func (s BreakerState) String() string {
	switch s {
	case BreakerClosed:
		return "closed"
	case BreakerOpen:
		return "open"
	case BreakerHalfOpen:
		return "half-open"
	}
	return "BreakerState(" + strconv.Itoa(int(s)) + ")"
}

// BreakerChange tells [Hook.BreakerChanged] that a key's breaker has entered a state. If the breaker is
// shared between workers, only the worker that has changed it is told.
type BreakerChange struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	Stream, Consumer, Key string
	State                 BreakerState
	// Cooldown and Err are set for BreakerOpen. They are the time until the next probe, and the error
	// that has opened the breaker or kept it open.
	Cooldown time.Duration
	Err      error
}

// breakerResult says what an attempt means to the breaker of its key. If the attempt has failed,
// examineFailure must have run.
func (a *attempt) breakerResult() limit.Result {
	switch f := &a.failure; {
	case a.result.Err == nil:
		return limit.Succeeded
	case a.rerun, f.permanent, f.stopped, f.leaseLost, f.unrouted:
		return limit.Inconclusive
	case f.snoozed:
		return limit.Snoozed
	}
	return limit.Failed
}

// verdict returns an attempt's breakerResult, with the cooldown that would follow. probe is that of its sched.Job.
func (r *run) verdict(a *attempt, probe int32) limit.Verdict {
	v := limit.Verdict{Key: a.key, Err: a.result.Err}
	if r.cfg.PerKey.Breaker != nil {
		v.Result = a.breakerResult()
	}
	if v.Result != limit.Failed && v.Result != limit.Snoozed {
		return v
	}
	try := ack.Attempt{N: int(probe) + 1, Err: v.Err}
	if r.catchPanic(a, func() { v.Cooldown = r.cfg.PerKey.Breaker.Cooldown.Delay(try) }) != nil {
		v.Cooldown = defaultCooldown.Delay(try)
	}
	return v
}

// breakerNotifier reports the changes of breakers to the log, OnProblem and the hooks. It does so in
// order and on a goroutine of its own, so a change can be added under the dispatcher's lock.
type breakerNotifier struct {
	run       *run
	notifying sync.WaitGroup

	mu     sync.Mutex
	queued []BreakerChange
	busy   bool
}

// changed takes a verdict that has changed a breaker.
func (n *breakerNotifier) changed(v *limit.Verdict) {
	if v.Result == limit.Succeeded {
		n.add(BreakerChange{Key: v.Key, State: BreakerClosed})
	} else {
		n.add(BreakerChange{Key: v.Key, State: BreakerOpen, Cooldown: max(v.Cooldown, 0), Err: v.Err})
	}
}

func (n *breakerNotifier) add(c BreakerChange) {
	c.Stream, c.Consumer = n.run.consumer.Stream(), n.run.consumer.Name()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.queued = append(n.queued, c); !n.busy {
		n.busy = true
		n.notifying.Go(n.notifyAll)
	}
}

func (n *breakerNotifier) notifyAll() {
	defer n.run.engine.EnterLoop()()
	for {
		n.mu.Lock()
		changes := n.queued
		n.queued, n.busy = nil, len(changes) > 0
		n.mu.Unlock()
		if len(changes) == 0 {
			return
		}
		for _, c := range changes {
			n.notify(c)
		}
	}
}

func (n *breakerNotifier) notify(c BreakerChange) {
	r, level, key := n.run, slog.LevelInfo, shortKey(c.Key)
	attrs := []slog.Attr{slog.String("stream", c.Stream), slog.String("consumer", c.Consumer), slog.String("key", key)}
	if c.State == BreakerOpen {
		level, attrs = slog.LevelWarn, append(attrs, slog.Duration("cooldown", c.Cooldown), slog.String("error", c.Err.Error()))
	}
	r.cfg.Logger.LogAttrs(context.Background(), level, "reprise: the breaker of a key is "+c.State.String(), attrs...)
	if c.State == BreakerOpen && r.cfg.OnProblem != nil && r.problems.allow(ProblemBreaker) {
		r.cfg.OnProblem(Problem{
			Kind: ProblemBreaker, Err: c.Err,
			Detail: fmt.Sprintf("the breaker of the key %q is open, and its messages wait", key),
			Cure:   "repair what its handler calls; the breaker closes when a probe succeeds, or with 'reprise keys resume'",
		})
	}
	for i := range r.cfg.Hooks {
		if changed := r.cfg.Hooks[i].BreakerChanged; changed != nil {
			n.callHook(changed, c)
		}
	}
}

func (n *breakerNotifier) callHook(changed func(context.Context, BreakerChange), c BreakerChange) {
	defer func() {
		if value := recover(); value != nil {
			n.run.cfg.Logger.Error("reprise: a hook panicked", "stream", c.Stream, "consumer", c.Consumer, "panic", value)
		}
	}()
	changed(n.run.requestCtx, c)
}

// shortKey cuts a key to a length that suits a line of text.
func shortKey(key string) string { return fmt.Sprintf("%.200s", key) }
