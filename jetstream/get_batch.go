package jetstream

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"
)

// GetBatchOptions say which messages [Stream.GetBatch] reads.
type GetBatchOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// From is the first sequence to look at. 0 means the stream's first.
	From uint64
	// FromTime starts at the first message that was stored at this time or later. It cannot be set
	// together with From.
	FromTime time.Time
	// Subject is a filter that selects the messages. "" means all.
	Subject string
	// MaxBytes limits the size of the batch. The batch ends with the message that reaches the limit, or
	// a little earlier. 0 means no limit.
	MaxBytes int
	// RefuseMirror makes the call fail with [ErrWrongStream] if a mirror answers. A mirror keeps
	// messages that were deleted from the stream, and may lack others.
	RefuseMirror bool
}

// GetBatch reads n messages in the stream's order, with one request for each 4 MiB. It returns
// fewer only if there are no more, or if MaxBytes ends the batch. o may be nil.
//
// It needs nats-server 2.11 and a stream with AllowDirect, and otherwise fails with [ErrUnsupported].
// Any replica or mirror may answer, so the batch can miss the latest changes. If no server answers, as
// for a stream that has been deleted, it fails with [reprise.ErrNoResponders].
func (s *Stream) GetBatch(ctx context.Context, n int, o *GetBatchOptions) ([]*StoredMsg, error) {
	if o == nil {
		o = new(GetBatchOptions)
	}
	if err := o.check(n); err != nil {
		return nil, err
	}
	// The filter defaults to ">". Without a filter, a server that has no batched get would look only at
	// the one sequence, and might answer "not found".
	request := directRequest{getRequest: getRequest{Seq: o.From, Next: cmp.Or(o.Subject, ">")}, StartTime: withinServerTime(o.FromTime)}
	var msgs []*StoredMsg
	for room := cmp.Or(o.MaxBytes, math.MaxInt); ; {
		request.Batch, request.MaxBytes = n-len(msgs), min(room, directPageBytes)
		page, err := s.getPage(ctx, &request, o.RefuseMirror)
		if err != nil {
			return nil, err
		}
		msgs, room = append(msgs, page.msgs...), room-page.bytes
		if len(msgs) >= n || room <= 0 || page.bytes < request.MaxBytes {
			return msgs, nil
		}
		request.Seq, request.StartTime = page.last+1, time.Time{}
	}
}

func (o *GetBatchOptions) check(n int) error {
	switch {
	case n <= 0 || o.MaxBytes < 0:
		return fmt.Errorf("%w: a batch needs a count above 0, and a MaxBytes that is not negative", ErrInvalidConfig)
	case o.From != 0 && !o.FromTime.IsZero():
		return fmt.Errorf("%w: a batch starts at From or at FromTime, not both", ErrInvalidConfig)
	}
	return checkOptionalFilter(o.Subject)
}
