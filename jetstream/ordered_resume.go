package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/receive"
)

// begin creates the first of the server's consumers.
func (o *OrderedConsumer) begin(ctx context.Context) error {
	s, err := o.client.Stream(ctx, o.stream)
	if err != nil {
		return err
	}
	stream := s.CachedInfo()
	if limit := stream.Config.ConsumerLimits.InactiveThreshold; o.cfg.InactiveThreshold == 0 {
		o.cfg.InactiveThreshold = min(cmp.Or(limit, defaultOrderedThreshold), defaultOrderedThreshold)
	}
	if o.cfg.DeliverPolicy == DeliverLastPerSubject && stream.Config.MaxMsgsPerSubject != 1 {
		o.cursor.snapshotEnd = stream.State.LastSeq
	}
	if stream.Config.Replicas > 1 {
		o.leaderEnd = stream.State.LastSeq
		o.otherCluster = stream.Cluster != nil && stream.Cluster.Name != o.client.nc.ServerInfo().Cluster
		o.waitedForReplica = stream.Timestamp.Sub(stream.State.LastTime) > initialSilence
	}
	o.identity = identityOf(stream)

	c, err := o.createConsumer(ctx, o.consumerConfig())
	if err != nil {
		return err
	}
	info := c.CachedInfo()
	if err := o.receiveFrom(c); err != nil {
		return err
	}
	// The server has turned "new", "last" or a time into a sequence, which holds from now on.
	o.cursor.last = info.Delivered.Stream
	if o.cfg.DeliverPolicy == DeliverNew {
		o.cursor.last = max(o.cursor.last, o.leaderEnd)
	}
	o.initialPending = info.NumPending
	o.cursor.startEnd, o.cursor.outstanding = stream.State.LastSeq, info.NumPending
	o.cursor.follow(info.NumPending, false)
	return nil
}

func (o *OrderedConsumer) consumerConfig() ConsumerConfig {
	cfg := ConsumerConfig{
		Description: o.cfg.Description, Metadata: o.cfg.Metadata,
		DeliverPolicy: o.cfg.DeliverPolicy, OptStartSeq: o.cfg.OptStartSeq, OptStartTime: o.cfg.OptStartTime,
		ReplayPolicy: o.cfg.ReplayPolicy, HeadersOnly: o.cfg.HeadersOnly,
		AckPolicy: AckNone, MemoryStorage: true,
		InactiveThreshold: o.cfg.InactiveThreshold,
	}
	switch filters := o.cfg.FilterSubjects; {
	case len(filters) == 1:
		cfg.FilterSubject = filters[0]
	case len(filters) == 0 && cfg.DeliverPolicy == DeliverLastPerSubject:
		cfg.FilterSubject = ">" // The server insists on a filter.
	default:
		cfg.FilterSubjects = filters
	}
	return cfg
}

func (o *OrderedConsumer) createConsumer(ctx context.Context, cfg ConsumerConfig) (*Consumer, error) {
	cfg.Name = "ordered-" + reprise.NewID()
	c, err := o.client.CreateConsumer(ctx, o.stream, cfg)
	if err == nil || IsTransient(err) || ctx.Err() != nil {
		o.name = cfg.Name
	}
	return c, err
}

// receiveFrom starts to receive from a consumer that has just been created.
func (o *OrderedConsumer) receiveFrom(c *Consumer) error {
	info := c.CachedInfo()
	var earlier *receive.Source
	if o.consumer != nil {
		earlier = o.consumer.source
	}
	c.source.SetSnapshot(info.Config.DeliverPolicy == DeliverLastPerSubject && o.cursor.inSnapshot() && info.NumPending > 0, earlier)
	r, err := c.newReceiver(&PullOptions{MaxMessages: o.cfg.MaxMessages, MaxBytes: o.cfg.MaxBytes, Heartbeat: o.cfg.Heartbeat}, true)
	if err != nil {
		return err
	}
	o.consumer, o.receiver = c, r
	return nil
}

// deleteConsumer does not wait long, since the consumer's server may be the one that failed.
func (o *OrderedConsumer) deleteConsumer(ctx context.Context) {
	if o.name == "" {
		return
	}
	brief, cancel := context.WithTimeout(ctx, receive.LookupTimeout)
	defer cancel()
	_ = o.client.DeleteConsumer(brief, o.stream, o.name) // InactiveThreshold is the fallback.
	if ctx.Err() == nil {
		o.name = ""
	}
}

// startResume replaces the server's consumer on a goroutine of its own. The work thus outlasts a call
// of Next, and finishes even if every call has a short deadline.
func (o *OrderedConsumer) startResume() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.life.Err() != nil {
		return
	}
	resumed := make(chan struct{})
	o.resumed = resumed
	go func() {
		defer close(resumed)
		err := o.resume(o.life)
		// A drain does not wait for a resume, and so may have closed the connection under it.
		if errors.Is(err, reprise.ErrDraining) || err != nil && o.client.engine().Drained() {
			err = receive.ErrDrained
		}
		if err != nil {
			o.end(err)
		}
	}()
}

// awaitResume returns nil when there is a receiver to read from.
func (o *OrderedConsumer) awaitResume(ctx context.Context) error {
	if o.resumed != nil {
		select {
		case <-o.resumed:
		case <-ctx.Done():
			return ctx.Err()
		}
		o.mu.Lock()
		o.resumed = nil
		o.mu.Unlock()
	}
	if o.life.Err() != nil {
		o.Close()
		return context.Cause(o.life)
	}
	return nil
}

// resume replaces the server's consumer, and tries until that succeeds or the server refuses. It pauses
// before the first attempt too. The pause grows each time that a consumer is replaced without having
// delivered a message.
func (o *OrderedConsumer) resume(ctx context.Context) error {
	old := o.receiver
	old.Close()

	var err error
	for attempt := 1; ; attempt++ {
		if err := o.retrier.wait(ctx, err); err != nil {
			return err
		}
		if err = o.reopen(ctx); err == nil {
			return nil
		}
		if attempt == 2 && ctx.Err() == nil && o.client.engine().Online() {
			old.inner().Report(fmt.Errorf("jetstream: an ordered consumer cannot resume: %w", err))
		}
		// A cluster that is short of servers refuses with many different 5xx errors. Retry them all.
		if refused := new(APIError); errors.As(err, &refused) && refused.Code >= 500 {
			err = nil
		}
	}
}

func (o *OrderedConsumer) reopen(ctx context.Context) error {
	// This check also fails during an outage, so the old consumer is deleted only once the server can
	// be reached.
	if err := o.checkStream(ctx); err != nil {
		return err
	}
	o.deleteConsumer(ctx)

	cfg, replaying := o.consumerConfig(), o.cursor.inSnapshot()
	if !replaying {
		cfg.DeliverPolicy, cfg.OptStartSeq, cfg.OptStartTime = DeliverByStartSeq, o.cursor.last+1, time.Time{}
	}
	c, err := o.createConsumer(ctx, cfg)
	if err != nil {
		return err
	}
	pending := c.CachedInfo().NumPending
	// Check again, since the stream may have been replaced just before the consumer was created.
	if err := o.checkStream(ctx); err != nil {
		return err
	}
	if err := o.receiveFrom(c); err != nil {
		return err
	}
	o.cursor.follow(pending, replaying)
	return nil
}

// checkStream fails with ErrStreamNotFound unless the stream is still the one that was read.
func (o *OrderedConsumer) checkStream(ctx context.Context) error {
	s, err := o.client.Stream(ctx, o.stream)
	if err != nil {
		return err
	}
	stream := s.CachedInfo()
	// A stream that ends before the cursor has been replaced, unless the cursor is only there because
	// OptStartSeq lies beyond the stream's end.
	end, last := stream.State.LastSeq, o.cursor.last
	if end < last && last >= o.cfg.OptStartSeq || o.identity.isReplacedBy(stream) {
		return fmt.Errorf("%w: %s was read up to sequence %d, and has been replaced by another stream of that name",
			ErrStreamNotFound, o.stream, last)
	}
	return nil
}
