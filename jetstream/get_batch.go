package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
)

// GetBatchOptions say which messages [Stream.GetBatch] reads.
type GetBatchOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// From is the first sequence to look at. 0 means the stream's first.
	From uint64
	// Subject is a filter that selects the messages. "" means all.
	Subject string
	// MaxBytes ends the batch with the message that reaches it. 0 means 4 MiB.
	MaxBytes int
	// RefuseMirror fails with [ErrWrongStream] if a mirror answers. A mirror keeps the
	// messages that were deleted from the stream, and may lack others.
	RefuseMirror bool
}

const (
	defaultBatchBytes = 4 << 20
	statusEndOfBatch  = 204
)

// GetBatch reads up to n messages with one request, in the stream's order. It returns none
// if there are none. o may be nil.
//
// It needs nats-server 2.11 and a stream with AllowDirect, and otherwise fails with
// [ErrUnsupported]. Any replica or mirror may answer, so the batch can miss the latest changes.
// If none is there, as for a stream that has been deleted, it fails with [reprise.ErrNoResponders].
func (s *Stream) GetBatch(ctx context.Context, n int, o *GetBatchOptions) ([]*StoredMsg, error) {
	if o == nil {
		o = new(GetBatchOptions)
	}
	if n <= 0 || o.MaxBytes < 0 {
		return nil, fmt.Errorf("%w: a batch needs a count above 0, and a MaxBytes that is not negative", ErrInvalidConfig)
	}
	if err := checkOptionalFilter(o.Subject); err != nil {
		return nil, err
	}
	if !s.CachedInfo().Config.AllowDirect {
		return nil, fmt.Errorf("%w: a batched get needs a stream with AllowDirect", ErrUnsupported)
	}
	// Without a filter, an older server would look at the one sequence, and might find nothing.
	get := getRequest{Seq: max(o.From, 1), Next: cmp.Or(o.Subject, ">")}
	body, _ := encodeJSON(struct { // Strings and integers always encode.
		getRequest
		Batch    int `json:"batch"`
		MaxBytes int `json:"max_bytes"`
	}{get, n, cmp.Or(o.MaxBytes, defaultBatchBytes)})

	ctx, cancel := s.client.bound(ctx)
	defer cancel()
	request := &msg.Msg{Subject: s.client.prefix + ".DIRECT.GET." + s.name, Data: body}
	var batch directBatch
	if o.RefuseMirror {
		batch.onlyFrom = s.name
	}
	for reply, err := range s.client.nc.RequestMany(ctx, request, nil) {
		if err == nil {
			err = batch.add(reply)
		}
		if err != nil {
			return nil, fmt.Errorf("jetstream: request to %s: %w", request.Subject, err)
		}
		if batch.ended {
			return batch.msgs, nil
		}
	}
	return nil, fmt.Errorf("jetstream: request to %s: %w", request.Subject, cmp.Or(ctx.Err(), reprise.ErrClosed))
}

// directBatch collects the answers to a batched get. Each names the sequence of the one
// before it, which shows whether any has been lost on the way.
type directBatch struct {
	// onlyFrom is the one stream that may answer, or "" for any.
	onlyFrom string

	msgs  []*StoredMsg
	last  uint64
	ended bool
}

func (b *directBatch) add(reply *msg.Msg) error {
	if code, _ := reply.Header.Status(); code == statusEndOfBatch && !strings.Contains(reply.Header.String(), serverFields) {
		b.ended = true
		return b.checkFollows(reply.Header.Get("Nats-Last-Sequence"))
	}
	m, from, err := parseDirect(reply)
	switch {
	case errors.Is(err, ErrMsgNotFound) && b.last == 0:
		b.ended = true
		return nil
	case err != nil:
		return err
	case from.previous == "": // An older server takes the request for a plain get.
		return fmt.Errorf("%w: a batched get needs nats-server %s or later", ErrUnsupported, server211.version)
	case b.onlyFrom != "" && from.stream != b.onlyFrom:
		return fmt.Errorf("%w: the mirror %q has answered", ErrWrongStream, from.stream)
	}
	err = b.checkFollows(from.previous)
	b.msgs, b.last = append(b.msgs, m), m.Sequence
	return err
}

func (b *directBatch) checkFollows(previous string) error {
	if sequence, err := strconv.ParseUint(previous, 10, 64); err != nil || sequence != b.last {
		return fmt.Errorf("%w to a batched get: the messages after sequence %d are missing", ErrInvalidReply, b.last)
	}
	return nil
}
