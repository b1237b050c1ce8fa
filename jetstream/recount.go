package jetstream

import (
	"context"
	"errors"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/reprise-go/reprise"
)

// Recount returns the backlog with the undelivered messages counted afresh from the stream, in place of
// the server's running count. The result is exact as long as nothing is published, delivered or deleted
// during the call.
//
// It usually takes a few requests and a temporary consumer, which it deletes before it returns, even if
// ctx ends. In two cases it cannot add a consumer, and makes one request for each message before or
// after the consumer's position, whichever side is shorter:
//   - the stream is at its limit of consumers;
//   - the stream is a work queue, and the consumer has a MaxDeliver or its count has drifted.
//
// Under [DeliverLastPerSubject] it reads the headers of the undelivered messages. If the server
// restarts while it delivers the initial messages, it goes on to deliver superseded ones too. Recount
// does not count those.
func (c *Consumer) Recount(ctx context.Context) (Backlog, error) {
	stream, err := c.client.Stream(ctx, c.stream)
	if err != nil {
		return Backlog{}, err
	}
	info, err := c.Info(ctx)
	if err != nil {
		return Backlog{}, err
	}
	backlog := info.backlog()
	if backlog.Undelivered, err = (recounter{stream, info}).undelivered(ctx); err != nil {
		return Backlog{}, err
	}
	return backlog, nil
}

// recounter counts the messages that a stream holds for a consumer.
type recounter struct {
	stream   *Stream
	consumer *ConsumerInfo
}

func (c recounter) undelivered(ctx context.Context) (uint64, error) {
	cfg := c.stream.CachedInfo().Config
	switch {
	case cfg.Retention == WorkQueuePolicy: // It allows no second consumer of a subject.
		return c.bySubtraction(ctx, c.consumer.Config.MaxDeliver <= 0)
	case c.consumer.Config.DeliverPolicy == DeliverLastPerSubject && cfg.MaxMsgsPerSubject != 1:
		return c.lastPerSubject(ctx)
	}
	n, err := c.byProbe(ctx)
	if errors.Is(err, ErrMaxConsumers) {
		return c.bySubtraction(ctx, false)
	}
	return n, err
}

// byProbe creates a temporary consumer at this consumer's position and returns its pending count, which
// the server works out from scratch for a new consumer.
func (c recounter) byProbe(ctx context.Context) (uint64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	client, name := c.stream.client, "recount-"+reprise.NewID()

	// Neither the create nor the delete is cancelled with ctx. If the create were, the delete could
	// overtake it and leave the probe behind.
	detached := context.WithoutCancel(ctx)
	probe, err := client.CreateConsumer(detached, c.stream.name, ConsumerConfig{
		Name:           name,
		DeliverPolicy:  DeliverByStartSeq,
		OptStartSeq:    c.consumer.Delivered.Stream + 1,
		FilterSubject:  c.consumer.Config.FilterSubject,
		FilterSubjects: c.consumer.Config.FilterSubjects,
		MemoryStorage:  true,
	})
	if err != nil && !IsTransient(err) {
		return 0, err
	}
	// If this fails, the server deletes the probe once it has been unused for a while.
	_ = client.DeleteConsumer(detached, c.stream.name, name)
	if err != nil {
		return 0, err
	}
	return probe.CachedInfo().NumPending, nil
}

// bySubtraction counts all matching messages, and subtracts those up to the consumer's position.
// onlyUnackedBehind says that acked messages are removed and that the consumer gives up on none. The
// stream then holds exactly the backlog, so a running count that agrees with the total is right.
func (c recounter) bySubtraction(ctx context.Context, onlyUnackedBehind bool) (uint64, error) {
	total, err := c.matching(ctx)
	if err != nil {
		return 0, err
	}
	running, position := c.consumer.backlog(), c.consumer.Delivered.Stream
	if onlyUnackedBehind && total == running.Total() {
		return running.Undelivered, nil
	}

	// Read the side that looks shorter.
	var n uint64
	count := func(*StoredMsg) { n++ }
	if running.Undelivered < total/2 {
		err = c.walk(ctx, position+1, math.MaxUint64, count)
		return n, err
	}
	err = c.walk(ctx, 1, position, count)
	return total - min(n, total), err
}

// matching counts the messages that match the consumer's filters, which may overlap.
func (c recounter) matching(ctx context.Context) (uint64, error) {
	filters := c.consumer.Config.filters()
	if len(filters) == 0 {
		return c.stream.CachedInfo().State.Msgs, nil
	}
	bySubject := map[string]uint64{}
	for _, filter := range filters {
		info, err := c.stream.Info(ctx, &StreamInfoOptions{Subjects: filter})
		if err != nil {
			return 0, err
		}
		maps.Copy(bySubject, info.State.Subjects)
	}
	var total uint64
	for _, n := range bySubject {
		total += n
	}
	return total, nil
}

// lastPerSubject counts one message for each subject from before the consumer's creation, and every
// message since. The server's own count would take those later messages as one for each subject too.
func (c recounter) lastPerSubject(ctx context.Context) (uint64, error) {
	var since uint64
	initial := map[string]bool{}
	count := func(subject string, stored time.Time) {
		if stored.After(c.consumer.Created) {
			since++
		} else {
			initial[strings.Clone(subject)] = true
		}
	}
	err := c.scanAhead(ctx, count)
	if errors.Is(err, ErrMaxConsumers) {
		err = c.walk(ctx, c.consumer.Delivered.Stream+1, math.MaxUint64, func(m *StoredMsg) { count(m.Subject, m.Time) })
	}
	return uint64(len(initial)) + since, err
}

// scanAhead visits the matching messages after the consumer's position. Unlike walk it needs no request
// for each message, but the stream must have room for another consumer.
func (c recounter) scanAhead(ctx context.Context, visit func(subject string, stored time.Time)) error {
	// The start is not abandoned, for the same reason as in byProbe.
	reader, err := c.stream.client.OrderedConsumer(context.WithoutCancel(ctx), c.stream.name, &OrderedOptions{
		FilterSubjects: c.consumer.Config.filters(),
		DeliverPolicy:  DeliverByStartSeq,
		OptStartSeq:    c.consumer.Delivered.Stream + 1,
		HeadersOnly:    true,
	})
	if err != nil {
		return err
	}
	defer reader.Close()
	for end := c.stream.CachedInfo().State.LastSeq; ; {
		m, err := reader.NextInitial(ctx)
		if m == nil || m.Metadata().StreamSeq > end {
			return err
		}
		visit(m.Subject(), m.Metadata().Timestamp)
	}
}

// walk visits once each matching message from first to last. It stops where the
// stream ended when the recount began, so a busy publisher cannot keep it going.
func (c recounter) walk(ctx context.Context, first, last uint64, visit func(*StoredMsg)) error {
	last = min(last, c.stream.CachedInfo().State.LastSeq)
	filters := orEverything(c.consumer.Config.filters())
	seen := map[uint64]bool{}
	for _, filter := range filters {
		for seq := first; seq <= last; {
			m, err := c.stream.GetNextMsg(ctx, filter, seq, &GetOptions{Leader: true})
			if errors.Is(err, ErrMsgNotFound) || err == nil && m.Sequence > last {
				break
			}
			if err != nil {
				return err
			}
			if !seen[m.Sequence] {
				visit(m)
			}
			if len(filters) > 1 {
				seen[m.Sequence] = true
			}
			seq = max(seq, m.Sequence) + 1
		}
	}
	return nil
}
