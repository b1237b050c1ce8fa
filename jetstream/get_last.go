package jetstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/wait"
)

// GetLastMsgsOptions choose the point in the stream as of which [Stream.GetLastMsgs] reads. The zero
// value means the stream's current end.
type GetLastMsgsOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// UpTo leaves out the messages after this sequence.
	UpTo uint64
	// UpToTime leaves out the messages that were stored after this time. It cannot be set together with UpTo.
	UpToTime time.Time
	// RefuseMirror is as in [GetBatchOptions].
	RefuseMirror bool
}

// If the stream changes during a read, the read is tried up to snapshotTries times. The pause between
// tries starts at firstSnapshotPause and doubles.
const snapshotTries, firstSnapshotPause = 6, 10 * time.Millisecond

// errStreamChanged reports a read that lacks messages, and that may succeed if it is made again.
var errStreamChanged = fmt.Errorf("%w: the stream has changed during each try to read the last messages, or a replica lags", ErrListIncomplete)

// GetLastMsgs returns the last message of each subject that matches one of the filters, in the
// stream's order and as of one point in the stream. A subject without a message is left out. o may be nil.
//
// It returns all of the messages or an error. More than 1024 subjects give [ErrTooManySubjects]. A
// result that takes several requests is read again if a message is replaced between them, and if that
// happens on every try, the error is [ErrListIncomplete].
//
// Like [Stream.GetBatch], it needs nats-server 2.11 and AllowDirect, and any replica or mirror may answer.
func (s *Stream) GetLastMsgs(ctx context.Context, filters []string, o *GetLastMsgsOptions) ([]*StoredMsg, error) {
	if o == nil {
		o = new(GetLastMsgsOptions)
	}
	if err := o.check(filters); err != nil {
		return nil, err
	}
	request := directRequest{MultiLast: filters, UpToSeq: o.UpTo, MaxBytes: directPageBytes}
	if !o.UpToTime.IsZero() {
		request.UpToTime = withinServerTime(o.UpToTime.Add(time.Nanosecond)) // The server's bound is exclusive.
	}
	for try := range snapshotTries {
		if try > 0 {
			if err := wait.Sleep(ctx, firstSnapshotPause<<(try-1)); err != nil {
				return nil, err
			}
		}
		msgs, err := s.readSnapshot(ctx, request, o.RefuseMirror)
		if err == nil && len(msgs) == 0 && request.UpToSeq != 0 {
			err = s.confirmNoneUpTo(ctx, &request, o.RefuseMirror)
		}
		switch {
		case errors.Is(err, errStreamChanged):
		case !o.UpToTime.IsZero() && !slices.ContainsFunc(msgs, func(m *StoredMsg) bool { return !m.Time.After(o.UpToTime) }):
			return nil, err // An early 2.11 server ignores a time before its first message.
		default:
			return msgs, err
		}
	}
	return nil, errStreamChanged
}

func (o *GetLastMsgsOptions) check(filters []string) error {
	switch {
	case len(filters) == 0:
		return fmt.Errorf("%w: reading the last messages needs at least one filter", ErrInvalidConfig)
	case o.UpTo != 0 && !o.UpToTime.IsZero():
		return fmt.Errorf("%w: the last messages are read up to UpTo or up to UpToTime, not both", ErrInvalidConfig)
	}
	return checkFilters(filters...)
}

// readSnapshot reads all pages as of the sequence that the server chose for the first. The server
// selects the messages anew for each page, and silently skips one that has been removed since. Only a
// change in its count of pending messages shows that.
func (s *Stream) readSnapshot(ctx context.Context, request directRequest, refuseMirror bool) (msgs []*StoredMsg, _ error) {
	for expected := 0; ; {
		page, err := s.getPage(ctx, &request, refuseMirror)
		if err != nil {
			return nil, err
		}
		if page.interrupted || msgs != nil && len(page.msgs)+page.pending != expected {
			return nil, errStreamChanged
		}
		if msgs, expected = append(msgs, page.msgs...), page.pending; expected == 0 {
			return msgs, nil
		}
		request.Seq, request.UpToSeq, request.UpToTime = page.last+1, page.upTo, time.Time{}
	}
}

// confirmNoneUpTo checks whether an empty answer is true. A file store also answers with nothing if it
// has not reached UpToSeq yet. If a matching message exists, confirmNoneUpTo lowers UpToSeq to the
// stream's last sequence where it was higher, and returns errStreamChanged for another try.
func (s *Stream) confirmNoneUpTo(ctx context.Context, request *directRequest, refuseMirror bool) error {
	for _, filter := range request.MultiLast {
		first, err := s.GetBatch(ctx, 1, &GetBatchOptions{Subject: filter, RefuseMirror: refuseMirror})
		if err != nil {
			return err
		}
		if len(first) == 0 || first[0].Sequence > request.UpToSeq {
			continue
		}
		info, err := s.Info(ctx, nil)
		if err != nil {
			return err
		}
		request.UpToSeq = min(request.UpToSeq, info.State.LastSeq)
		return errStreamChanged
	}
	return nil
}
