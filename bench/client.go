package main

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	repriseName = "reprise"
	natsName    = "nats.go"
	floorName   = "floor"
)

// A client does each kind of work in the way that suits its library best.
type client interface {
	publish(ctx context.Context, subject string, data []byte) error
	// request returns the size of the reply.
	request(ctx context.Context, data []byte) (int, error)
	// subscribe subscribes, and returns the call that waits for the tally to fill.
	subscribe(ctx context.Context, subjects []string, t *tally) (func() error, error)
	// publishAsync returns when the stream has acknowledged n messages.
	publishAsync(ctx context.Context, data []byte, n int) error
	// bind looks the consumer up, ahead of consume and fetchOne.
	bind(ctx context.Context) error
	// consume handles messages until the tally is full. A buffer of 0 is the client's default.
	consume(ctx context.Context, h handling, buffer int, t *tally) error
	// fetchOne fetches one message and acknowledges it.
	fetchOne(ctx context.Context, t *tally) error
	flush(ctx context.Context) error
	close()
}

// handling is what a consumer does with each message.
type handling int

const (
	justAck handling = iota
	readAndAck
	nakForLater
	// nakOnce asks for the message again after shortDelay, and acks it then.
	nakOnce
)

// longDelay keeps a retry away for the rest of the run.
const longDelay = 10 * time.Minute

// shortDelay is longer than the pacer's wait for a burst, so that Reprise sends both a fallback and
// a plain NAK.
const shortDelay = 200 * time.Millisecond

// The headers that readAndAck reads. Each has headerValue.
var headerNames = [...]string{"Trace-Id", "Tenant", "Content-Type"}

const headerValue = "0123456789abcdef"

// window returns how many messages of a size may be in flight: limit, or as many as fit in 32 MiB
// if that is fewer.
func window(limit, size int) int { return min(limit, 32<<20/size) }

const asyncWindow = 4000

func fanSubjects(n int) []string {
	subjects := make([]string, n)
	for i := range subjects {
		subjects[i] = "fan." + strconv.Itoa(i)
	}
	return subjects
}

// A tally proves that a client saw every message and every byte.
type tally struct {
	want            int64
	messages, bytes atomic.Int64
	full            chan struct{}
}

func newTally(want int) *tally { return &tally{want: int64(want), full: make(chan struct{})} }

func (t *tally) add(bytes int) {
	t.bytes.Add(int64(bytes))
	if t.messages.Add(1) == t.want {
		close(t.full)
	}
}

func (t *tally) missing() int { return int(t.want - t.messages.Load()) }

func (t *tally) wait(ctx context.Context) error {
	select {
	case <-t.full:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%d of %d messages are missing: %w", t.missing(), t.want, context.Cause(ctx))
	}
}

func (t *tally) check(size int) error {
	if t.missing() != 0 || t.bytes.Load() != t.want*int64(size) {
		return fmt.Errorf("saw %d messages and %d bytes, want %d of %d bytes each", t.messages.Load(), t.bytes.Load(), t.want, size)
	}
	return nil
}

// A delivery is a JetStream message of either library.
type delivery interface {
	Data() []byte
	Ack() error
	NakWithDelay(time.Duration) error
}

// at returns the handling of a message's n-th delivery.
func (h handling) at(n uint64) handling {
	if h == nakOnce && n > 1 {
		return justAck
	}
	return h
}

// settle ends a message and counts it. A failed ack shows in the server's counts, which every run checks.
func (h handling) settle(m delivery, read int, t *tally) {
	switch h {
	case nakForLater:
		_ = m.NakWithDelay(longDelay)
	case nakOnce:
		_ = m.NakWithDelay(shortDelay)
	case justAck, readAndAck:
		_ = m.Ack()
	}
	t.add(len(m.Data()) + read)
}

// readBytes is what readAndAck adds to the tally for a message: its headers, and its delivery count of 1.
const readBytes = len(headerNames)*len(headerValue) + 1
