package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reprise-go/reprise/internal/receive"
)

// OrderedOptions adjust an [OrderedConsumer]. The zero value reads a whole stream.
type OrderedOptions struct {
	// These are as in [ConsumerConfig].
	FilterSubjects []string
	DeliverPolicy  DeliverPolicy
	OptStartSeq    uint64
	OptStartTime   time.Time
	ReplayPolicy   ReplayPolicy
	HeadersOnly    bool
	Description    string
	Metadata       map[string]string

	// InactiveThreshold is how long the server keeps its temporary consumer for a reader that has
	// stalled or gone. A reader that continues later gets a new consumer, and loses nothing. 0 means a minute.
	InactiveThreshold time.Duration

	// MaxMessages limits the messages that are requested or buffered. 0 means 1024.
	MaxMessages int
	// MaxBytes and Heartbeat are as in [PullOptions].
	MaxBytes  int
	Heartbeat time.Duration
}

const (
	defaultOrderedWindow    = 1024
	defaultOrderedThreshold = time.Minute
)

// OrderedConsumer reads a stream's messages in order, each once, without acks. It reads through a
// temporary consumer on the server. After a missed delivery, a reconnect, a server restart or that
// consumer's deletion, it creates a new consumer that starts where the old one left off. It cannot read
// a work queue.
//
// One goroutine reads at a time; any may call Close. A drain of the connection waits
// until the consumer is read to its end or closed.
type OrderedConsumer struct {
	client         *Client
	stream         string
	cfg            OrderedOptions
	initialPending uint64
	// leaderEnd is the stream's last sequence as its leader reported it, or 0 once the reader is known
	// to have reached it. It is needed because the server's consumer may be on a replica that lags.
	leaderEnd uint64
	// otherCluster says that a replicated stream is not in the cluster of the connection's server.
	otherCluster bool
	// waitedForReplica says that the consumer's replica has had time to reach leaderEnd by itself.
	waitedForReplica bool
	// extensions counts how often leaderEnd has been moved to the stream's present end.
	extensions int

	life      context.Context // Its cause is why the consumer has ended.
	end       context.CancelCauseFunc
	closeOnce sync.Once

	// mu makes sure that no resume starts after Close. A resume replaces the server's consumer, on a
	// goroutine of its own. While it runs, it owns the fields below; at other times only the reading
	// goroutine changes them.
	mu       sync.Mutex
	resumed  chan struct{} // Closed when the resume ends. It is nil while none is due.
	consumer *Consumer
	receiver *Receiver
	name     string // The name of the server's consumer, or "" if none can exist.
	cursor   cursor
	identity streamIdentity
	retrier  retrier
}

// OrderedConsumer starts to read a stream. ctx bounds only the start. The caller closes it.
func (c *Client) OrderedConsumer(ctx context.Context, stream string, options *OrderedOptions) (*OrderedConsumer, error) {
	var cfg OrderedOptions
	if options != nil {
		cfg = *options
	}
	if cfg.MaxMessages < 0 || cfg.MaxBytes < 0 || cfg.Heartbeat < 0 || cfg.InactiveThreshold < 0 {
		return nil, fmt.Errorf("%w: a count, size or duration in the OrderedOptions is negative", ErrInvalidConfig)
	}
	if err := checkFilters(cfg.FilterSubjects...); err != nil {
		return nil, err
	}
	cfg.MaxMessages = cmp.Or(cfg.MaxMessages, defaultOrderedWindow)
	cfg.FilterSubjects, cfg.Metadata = slices.Clone(cfg.FilterSubjects), maps.Clone(cfg.Metadata)

	o := &OrderedConsumer{client: c, stream: stream, cfg: cfg}
	o.life, o.end = context.WithCancelCause(context.Background())
	if err := o.begin(ctx); err != nil {
		o.Close()
		return nil, err
	}
	return o, nil
}

// Next waits for a message. If ctx ends first, the consumer stays open. Any other error closes the
// consumer:
//   - [ErrReceiverClosed] after Close or a drain;
//   - [ErrStreamNotFound] once the stream is deleted, even if a new stream has its name;
//   - otherwise the reason why the server or the connection cannot go on.
func (o *OrderedConsumer) Next(ctx context.Context) (*Msg, error) { return o.next(ctx, false) }

// Consume calls fn for each message in turn, on the caller's goroutine, and then closes
// the consumer. It returns nil after the end of ctx, Close or a drain, and else fails as Next does.
func (o *OrderedConsumer) Consume(ctx context.Context, fn func(*Msg)) error {
	if fn == nil {
		o.Close()
		return errNoCallback
	}
	for m, err := range o.Messages(ctx) {
		if err != nil {
			return err
		}
		fn(m)
	}
	return nil
}

// Messages is Consume as an iterator. An error that ends it is its last item.
func (o *OrderedConsumer) Messages(ctx context.Context) iter.Seq2[*Msg, error] {
	return func(yield func(*Msg, error) bool) {
		defer o.client.engine().EnterLoop()()
		defer o.Close()
		for {
			m, err := o.Next(ctx)
			if err != nil && (ctx.Err() != nil || errors.Is(err, ErrReceiverClosed)) {
				return
			}
			if !yield(m, err) || err != nil {
				return
			}
		}
	}
}

// Close ends the reading and deletes the server's consumer. If the server cannot be reached, the server
// deletes the consumer itself after InactiveThreshold. Close may be called again.
func (o *OrderedConsumer) Close() {
	o.closeOnce.Do(func() {
		o.mu.Lock()
		o.end(ErrReceiverClosed)
		resumed := o.resumed
		o.mu.Unlock()
		if resumed != nil {
			<-resumed
		}
		// Delete the consumer before closing the receiver. A drain waits only for the receiver, and
		// would then close the connection.
		if o.client.engine().Online() {
			o.deleteConsumer(context.Background())
		}
		if o.receiver != nil {
			o.receiver.Close()
		}
	})
}

func (o *OrderedConsumer) next(ctx context.Context, initial bool) (*Msg, error) {
	for {
		if err := o.awaitResume(ctx); err != nil {
			return nil, err
		}
		next := o.receiver.Next
		if initial {
			if o.caughtUp(ctx) {
				return nil, nil
			}
			next = o.receiveInitial
		}
		m, err := next(ctx)
		switch {
		case m != nil:
			switch at := m.Metadata(); o.cursor.advance(at) {
			case inOrder:
				o.identity.note(at.StreamSeq, at.Timestamp)
				o.retrier = retrier{}
				return m, nil
			case outOfOrder:
				o.startResume()
			case alreadyRead:
			}
		case err == nil:
		case errors.Is(err, receive.ErrInterrupted) || isGone(err):
			o.startResume()
		case ctx.Err() != nil:
			return nil, ctx.Err()
		default:
			o.end(err)
		}
	}
}
