package survey

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// The kinds of problem that worker.Diagnose does not look for.
const (
	kindPaused = "paused"
	kindOrphan = "orphan"
	// KindDrift is the one kind whose check creates something: a temporary consumer.
	KindDrift = "drift"
)

// The kinds of problem that worker.Diagnose skips if it lacks a permission.
const (
	kindOverdue = string(worker.ProblemOverdue)
	kindUnpaced = string(worker.ProblemUnpaced)
)

// recounts is how often a recount is tried, to find a moment in which the stream does not change.
const recounts = 3

// Checkup is what is wrong with a stream's consumers.
type Checkup struct {
	Stream    string      `json:"stream"`
	Consumers []Diagnosis `json:"consumers"`
	// Unchecked lists the checks of the stream as a whole that could not be made.
	Unchecked []Unchecked `json:"unchecked"`
	// Dead counts all the stream's dead letters, including those of consumers that are gone.
	Dead int `json:"dead"`
}

// Diagnosis is what is wrong with one consumer, and what could not be checked.
type Diagnosis struct {
	Consumer  string      `json:"consumer"`
	Problems  []Problem   `json:"problems"`
	Unchecked []Unchecked `json:"unchecked"`
	Dead      int         `json:"dead"`
}

func newDiagnosis(consumer string) Diagnosis {
	return Diagnosis{Consumer: consumer, Problems: []Problem{}, Unchecked: []Unchecked{}}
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

// Examine looks for the problems of one consumer or, if consumer is "", of every consumer that could
// have retries. It skips the kinds of problem in ignore. A stream or a consumer that does not exist is
// an error, unless it has left a retry stream behind.
func Examine(ctx context.Context, js *jetstream.Client, stream, consumer string, ignore map[string]bool) (*Checkup, error) {
	checkup := &Checkup{Stream: stream, Consumers: []Diagnosis{}, Unchecked: []Unchecked{}}
	inUse := make(map[string]bool)
	queue, err := Queue(ctx, js, stream)
	if err == nil {
		err = eachConsumer(ctx, js, stream, consumer, func(c *jetstream.Consumer) error {
			inUse[worker.RetryStreamName(stream, c.Name())] = true
			if consumer == "" && OnlyReads(&c.CachedInfo().Config) {
				return nil
			}
			d, err := Diagnose(ctx, c, queue, ignore)
			if err == nil {
				checkup.Consumers = append(checkup.Consumers, d)
			}
			return err
		})
	}
	gone := isGone(err)
	if err != nil && !gone {
		return nil, err
	}
	living := len(checkup.Consumers)
	if !ignore[kindOrphan] && (consumer == "" || gone) {
		if err := checkup.findOrphans(ctx, js, consumer, inUse); err != nil {
			return nil, err
		}
	}
	if gone && len(checkup.Consumers) == living {
		return nil, err
	}
	return checkup, checkup.countLetters(ctx, queue)
}

// Diagnose looks for the problems of one consumer, and skips the kinds in ignore. queue is the
// dead-letter queue of the consumer's stream, or nil. Diagnose does not count dead letters.
func Diagnose(ctx context.Context, c *jetstream.Consumer, queue *deadletter.Queue, ignore map[string]bool) (Diagnosis, error) {
	d := newDiagnosis(c.Name())
	err := d.checkSettings(ctx, c, queue, ignore)
	if err == nil && !ignore[KindDrift] {
		err = d.checkCount(ctx, c)
	}
	return d, err
}

func (c *Checkup) countLetters(ctx context.Context, queue *deadletter.Queue) (err error) {
	if queue == nil {
		return nil
	}
	if c.Dead, err = queue.Count(ctx, nil); err != nil || c.Dead == 0 {
		return err
	}
	for i := range c.Consumers {
		d := &c.Consumers[i]
		if d.Dead, err = queue.Count(ctx, &deadletter.Filter{Consumer: d.Consumer}); err != nil {
			return err
		}
	}
	return nil
}

// refused reports whether err means that the user may not make the request, or that the account does
// not import it.
func refused(err error) bool {
	return errors.Is(err, reprise.ErrPermission) || errors.Is(err, jetstream.ErrNotEnabled)
}

// OnlyReads reports whether a consumer just reads its stream and so has no retries, as that of a mirror
// or a watcher does.
func OnlyReads(c *jetstream.ConsumerConfig) bool {
	return c.Direct || c.Sourcing || c.AckPolicy == jetstream.AckFlowControl || c.Durable == "" && c.AckPolicy == jetstream.AckNone
}

func (d *Diagnosis) checkSettings(ctx context.Context, c *jetstream.Consumer, queue *deadletter.Queue, ignore map[string]bool) error {
	retries, err := c.Client().Stream(ctx, worker.RetryStreamName(c.Stream(), c.Name()))
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	problems, err := worker.Diagnose(ctx, c, likelyConfig(retries, queue))
	if err != nil {
		return err
	}
	if !ignore[kindOverdue] && cannotReadRetries(ctx, retries) {
		d.Unchecked = append(d.Unchecked, Unchecked{kindOverdue, "it needs the permission to get messages of the stream " + retries.Name()})
	}
	if acks := "$JS.ACK." + c.Stream() + "." + c.Name() + ".>"; !ignore[kindUnpaced] && cannotWatchAcks(ctx, c, acks) {
		d.Unchecked = append(d.Unchecked, Unchecked{kindUnpaced, "it needs the permission to subscribe to " + acks})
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

// cannotReadRetries reports whether a retry stream may hold parked retries that the user has no
// permission to get. retries may be nil.
func cannotReadRetries(ctx context.Context, retries *jetstream.Stream) bool {
	if retries == nil {
		return false
	}
	info := retries.CachedInfo()
	if !info.Config.AllowMsgSchedules || info.State.Msgs == 0 {
		return false
	}
	_, err := retries.GetMsg(ctx, info.State.FirstSeq, &jetstream.GetOptions{Leader: true})
	return refused(err)
}

// cannotWatchAcks reports whether the consumer has unacked messages, and the user has no permission to
// subscribe to its acks.
func cannotWatchAcks(ctx context.Context, c *jetstream.Consumer, acks string) bool {
	if c.CachedInfo().NumAckPending == 0 {
		return false
	}
	nc := c.Client().Conn()
	sub, err := nc.Subscribe(acks, nil)
	if err != nil {
		return false
	}
	defer sub.Unsubscribe()
	ctx, cancel := context.WithTimeout(ctx, c.Client().Timeout())
	defer cancel()
	if err = nc.Flush(ctx); err == nil {
		_, err = sub.TryNext()
	}
	return errors.Is(err, reprise.ErrPermission)
}

// likelyConfig infers a worker's config from the retry stream and the dead-letter queue that it has
// made, either of which may be nil. For a setting that they do not reveal, it assumes the value that
// causes no problem.
func likelyConfig(retries *jetstream.Stream, queue *deadletter.Queue) *worker.Config {
	cfg := new(worker.Config)
	if retries == nil {
		return cfg
	}
	if queue != nil {
		cfg.DeadLetter, cfg.MaxAttempts = queue, 1
	}
	if retries.CachedInfo().Config.AllowMsgSchedules {
		cfg.ParkAfter = time.Nanosecond
	}
	return cfg
}

// checkCount compares the running count with a recount. Only if nothing has moved
// meanwhile does a difference mean drift.
func (d *Diagnosis) checkCount(ctx context.Context, c *jetstream.Consumer) error {
	reason := "the stream or the consumer changed during every recount"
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
				Kind:   KindDrift,
				Detail: fmt.Sprintf("the server's count of undelivered messages has drifted: it says %d, and the stream holds %d", before.pending, exact.Undelivered),
				Cure:   "do not wait, scale or alert on that count: use 'reprise backlog --exact', and in code Recount or WaitIdle",
			})
			return nil
		}
	}
	d.Unchecked = append(d.Unchecked, Unchecked{KindDrift, reason})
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
