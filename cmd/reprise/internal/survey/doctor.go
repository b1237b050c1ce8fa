package survey

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/envelope"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// The kinds of problem that worker.Diagnose does not look for.
const (
	kindPaused = "paused"
	kindDrift  = "drift"
)

// recounts is how often a recount is tried in the hope of a quiet moment.
const recounts = 3

// Checkup is what is wrong with a stream's consumers.
type Checkup struct {
	Stream    string      `json:"stream"`
	Consumers []Diagnosis `json:"consumers"`
}

// Diagnosis is what is wrong with one consumer, and what could not be checked.
type Diagnosis struct {
	Consumer  string      `json:"consumer"`
	Problems  []Problem   `json:"problems"`
	Unchecked []Unchecked `json:"unchecked"`
}

// Problem is a [worker.Problem].
type Problem struct {
	Kind   string `json:"kind"`
	Unsafe bool   `json:"unsafe"`
	Detail string `json:"detail"`
	Cure   string `json:"cure"`
}

// Unchecked is a kind of problem that could not be looked for.
type Unchecked struct {
	Kind   string `json:"kind"`
	Reason string `json:"reason"`
}

// Examine looks for the problems of one consumer, or for "" of each that could have
// retries, but for the kinds to ignore.
func Examine(ctx context.Context, js *jetstream.Client, stream, consumer string, ignore map[string]bool) (*Checkup, error) {
	queue, err := Queue(ctx, js, stream)
	if err != nil {
		return nil, err
	}
	checkup := &Checkup{Stream: stream, Consumers: []Diagnosis{}}
	return checkup, eachConsumer(ctx, js, stream, consumer, func(c *jetstream.Consumer) error {
		if consumer == "" && onlyReads(&c.CachedInfo().Config) {
			return nil
		}
		d := Diagnosis{Consumer: c.Name(), Problems: []Problem{}, Unchecked: []Unchecked{}}
		err := d.checkSettings(ctx, c, queue, ignore)
		if err == nil && !ignore[kindDrift] {
			err = d.checkCount(ctx, c)
		}
		if err == nil {
			checkup.Consumers = append(checkup.Consumers, d)
		}
		return err
	})
}

// onlyReads reports the consumer of a mirror, a watcher or the like.
func onlyReads(c *jetstream.ConsumerConfig) bool {
	return c.Direct || c.Sourcing || c.AckPolicy == jetstream.AckFlowControl || c.Durable == "" && c.AckPolicy == jetstream.AckNone
}

func (d *Diagnosis) checkSettings(ctx context.Context, c *jetstream.Consumer, queue *deadletter.Queue, ignore map[string]bool) error {
	cfg, err := likelyConfig(ctx, c, queue)
	if err != nil {
		return err
	}
	problems, err := worker.Diagnose(ctx, c, cfg)
	if err != nil {
		return err
	}
	if info := c.CachedInfo(); info.Paused {
		problems = append(problems, worker.Problem{
			Kind:   kindPaused,
			Detail: "the consumer is paused until " + info.Config.PauseUntil.UTC().Format(time.RFC3339) + ", and so are the retries that wait in it",
			Cure:   "end the pause with 'nats consumer resume'",
		})
	}
	for _, p := range problems {
		if !ignore[string(p.Kind)] {
			d.Problems = append(d.Problems, Problem{string(p.Kind), p.Unsafe, p.Detail, p.Cure})
		}
	}
	return nil
}

// likelyConfig infers a worker's config from the streams that it has made. Where these
// do not tell, it assumes the best.
func likelyConfig(ctx context.Context, c *jetstream.Consumer, queue *deadletter.Queue) (*worker.Config, error) {
	cfg := new(worker.Config)
	retries, err := c.Client().Stream(ctx, envelope.Retries{Stream: c.Stream(), Consumer: c.Name()}.Name())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return cfg, nil
	} else if err != nil {
		return nil, err
	}
	if queue != nil {
		cfg.DeadLetter, cfg.MaxAttempts = queue, 1
	}
	if retries.CachedInfo().Config.AllowMsgSchedules {
		cfg.ParkAfter = time.Nanosecond
	}
	return cfg, nil
}

// checkCount compares the running count with a recount. Only if nothing has moved
// meanwhile does a difference mean drift.
func (d *Diagnosis) checkCount(ctx context.Context, c *jetstream.Consumer) error {
	reason := "the stream never stood still for a recount"
	for range recounts {
		before, err := readPosition(ctx, c)
		if err != nil {
			return err
		}
		exact, err := c.Recount(ctx)
		if errors.Is(err, reprise.ErrPermission) {
			reason = "a recount needs the permission to create a temporary consumer"
			break
		} else if err != nil {
			return err
		}
		if exact.Undelivered == before.pending {
			return nil
		}
		if after, err := readPosition(ctx, c); err != nil {
			return err
		} else if after == before {
			d.Problems = append(d.Problems, Problem{
				Kind:   kindDrift,
				Detail: fmt.Sprintf("the server's count of undelivered messages has drifted: it says %d, and the stream holds %d", before.pending, exact.Undelivered),
				Cure:   "do not wait, scale or alert on that count: use 'reprise backlog --exact', and in code Recount or WaitIdle",
			})
			return nil
		}
	}
	d.Unchecked = append(d.Unchecked, Unchecked{kindDrift, reason})
	return nil
}

// position changes with every publish, removal and first delivery.
type position struct{ last, stored, delivered, pending uint64 }

func readPosition(ctx context.Context, c *jetstream.Consumer) (position, error) {
	stream, err := c.Client().Stream(ctx, c.Stream())
	if err != nil {
		return position{}, err
	}
	info, err := c.Info(ctx)
	if err != nil {
		return position{}, err
	}
	state := stream.CachedInfo().State
	return position{state.LastSeq, state.Msgs, info.Delivered.Stream, info.NumPending}, nil
}
