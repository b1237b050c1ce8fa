package jetstream

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/wait"
)

// PublishAtomic stores either all of the messages or none, in order and with no other message between
// them. It returns the ack of the last message. The stream needs AllowAtomicPublish and nats-server
// 2.12, and must have the subject of every message.
//
// After an error no message is stored, unless the error matches [ErrCommitUnknown]. To be able to
// repeat the call safely in that case, give the last message an ID: if the first call stored the batch,
// the second fails with [ErrDuplicateID].
//
// A stream with one replica that runs out of storage during the commit keeps the first messages. To
// avoid that, PublishAtomic reads the account's info from time to time, if it has the permission, and
// fails with [ErrInsufficientResources] for a batch that would not fit.
//
// Expectations, such as ExpectLastSeq, refer to the stream as it was before the batch. If one is not
// met, the whole batch fails.
//
// The batch is retried as [Config.PublishRetries] says, and also after a leader change or a broken link
// before the commit. NoRetry on any message turns that off.
func (s *Stream) PublishAtomic(ctx context.Context, msgs []OutgoingMsg) (PubAck, error) {
	if len(msgs) == 0 {
		return PubAck{}, fmt.Errorf("%w: an atomic batch needs a message", ErrInvalidConfig)
	}
	cfg, err := s.configWith(ctx, func(cfg *StreamConfig) bool { return cfg.checkTakesBatches() == nil })
	if err == nil {
		err = cfg.checkTakesBatches()
	}
	if err != nil {
		return PubAck{}, err
	}

	c, retries := s.client, s.client.publishRetries
	for _, m := range msgs {
		retries = min(retries, c.retriesFor(m.Options))
	}
	for ; ; retries-- {
		batch, err := newAtomicBatch(reprise.NewID(), cfg, msgs, c.nc.ServerInfo().MaxPayload)
		if err != nil {
			return PubAck{}, err
		}
		ack, err := s.publishBatch(ctx, batch, cfg.Storage)
		if err == nil || retries == 0 || ctx.Err() != nil || !IsTransient(err) || errors.Is(err, ErrCommitUnknown) {
			return ack, err
		}
		if wait.Sleep(ctx, c.publishRetryWait) != nil {
			return PubAck{}, fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}

// maxOpenBatches limits the open batches of one Stream handle. It is half of the server's default limit
// for all publishers of a stream together.
const maxOpenBatches = 25

// publishBatch waits until the handle may open another batch, and sends b if the account has room for it.
func (s *Stream) publishBatch(ctx context.Context, b *atomicBatch, storage StorageType) (PubAck, error) {
	waiting, cancel := s.client.withTimeout(ctx)
	defer cancel()
	select {
	case s.openBatches <- struct{}{}:
		defer func() { <-s.openBatches }()
	case <-waiting.Done():
		return PubAck{}, fmt.Errorf("jetstream: %d atomic batches are open on %s: %w", maxOpenBatches, s.name, waiting.Err())
	}
	if b.mayStorePart {
		release, err := s.freeStorage.reserve(ctx, s.client, storage, b.storedSize())
		if err != nil {
			return PubAck{}, err
		}
		defer release()
	}
	return s.client.sendBatch(ctx, b)
}

// sendBatch sends the commit only when the stream has staged all other messages. Until then,
// whatever goes wrong is known to store nothing.
func (c *Client) sendBatch(ctx context.Context, b *atomicBatch) (ack PubAck, err error) {
	commit := len(b.pubs) - 1
	if commit > 0 {
		// The first goes alone, since a stream that will not take the batch says so at once.
		if err := c.stage(ctx, b, 0, 1); err != nil {
			return PubAck{}, err
		}
		defer func() {
			if err != nil && !errors.Is(err, ErrCommitUnknown) {
				// A stream has room for few open batches. If this is lost, it drops ours after 10 s.
				_ = c.engine().Send(b.abortMsg(), conn.Perishable)
			}
		}()
	}
	for from := 1; from < commit; {
		to := b.windowEnd(from)
		if err := c.stage(ctx, b, from, to); err != nil {
			return PubAck{}, err
		}
		from = to
	}
	return c.commit(ctx, b)
}

// stagingCall is a message whose answer is awaited.
type stagingCall struct {
	call *conn.Call
	id   uint64
}

// stage sends the messages from one index up to another, and returns when the stream has them all. It
// reports the first message that failed, since the stream refuses the later ones only because that one
// is missing.
func (c *Client) stage(ctx context.Context, b *atomicBatch, from, to int) error {
	engine := c.engine()
	var calls []stagingCall
	defer func() {
		for _, open := range calls {
			engine.Forget(open.id)
		}
	}()
	for i := from; i < to; i++ {
		queueing, cancel := c.withTimeout(ctx)
		call := engine.NewCall()
		id, err := engine.Ask(queueing, &b.pubs[i], conn.Lasting, call)
		if cancel(); err != nil {
			return b.errorAt(i, publishError(b.pubs[i].Subject, err))
		}
		conn.NoteQueued(ctx)
		calls = append(calls, stagingCall{call, id})
	}
	for i := from; i < to; i++ {
		// A leader that steps down does not answer. So wait no longer than the client's timeout, which
		// leaves the rest of a long deadline for another try.
		reply, err := calls[0].call.Wait(ctx, engine, calls[0].id, c.timeout)
		if calls = calls[1:]; err != nil {
			return b.errorAt(i, publishError(b.pubs[i].Subject, err))
		}
		if _, err := b.readAnswer(i, reply.Data); err != nil {
			return b.errorAt(i, err)
		}
	}
	return nil
}

func (c *Client) commit(ctx context.Context, b *atomicBatch) (PubAck, error) {
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	engine, last := c.engine(), len(b.pubs)-1
	p, call := &b.pubs[last], engine.NewCall()
	id, err := engine.Ask(ctx, p, conn.Lasting, call)
	if err != nil {
		return PubAck{}, b.errorAt(last, publishError(p.Subject, err))
	}
	conn.NoteQueued(ctx)
	reply, err := call.Wait(ctx, engine, id, 0)
	switch {
	case errors.Is(err, reprise.ErrNoResponders), errors.Is(err, reprise.ErrPermission):
		return PubAck{}, b.errorAt(last, publishError(p.Subject, err))
	case err != nil:
		return PubAck{}, fmt.Errorf("%w: %w", ErrCommitUnknown, err)
	}
	// A refusal here can be about any message, since the stream checks them all at the commit.
	ack, err := b.readAnswer(last, reply.Data)
	if errors.Is(err, ErrInvalidReply) || b.mayStorePart && errors.Is(err, ErrInsufficientResources) {
		err = fmt.Errorf("%w: %w", ErrCommitUnknown, err)
	}
	return ack, err
}
