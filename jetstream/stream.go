package jetstream

import (
	"context"
	"fmt"
	"maps"
	"sync/atomic"
)

// Stream is a handle on a stream. It is safe for many goroutines, and needs no closing.
type Stream struct {
	client *Client
	name   string
	info   atomic.Pointer[StreamInfo]

	// openBatches holds a token for each atomic batch that is on its way.
	openBatches chan struct{}
	freeStorage storageEstimate
}

// Name returns the stream's name.
func (s *Stream) Name() string { return s.name }

// Client returns the client that opened the stream.
func (s *Stream) Client() *Client { return s.client }

// CachedInfo returns the info that the handle last read, without a request.
// It is shared, so do not change it.
func (s *Stream) CachedInfo() *StreamInfo { return s.info.Load() }

// StreamInfoOptions ask for the parts of a [StreamState] that can be large.
type StreamInfoOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Subjects is a filter. The subjects that match it are counted in State.Subjects,
	// with one request for each 100,000 of them.
	Subjects string
	// Deleted fills State.Deleted.
	Deleted bool
}

// Info reads the stream's config and state. o may be nil.
func (s *Stream) Info(ctx context.Context, o *StreamInfoOptions) (*StreamInfo, error) {
	if o == nil {
		o = new(StreamInfoOptions)
	}
	if err := checkOptionalFilter(o.Subjects); err != nil {
		return nil, err
	}
	request := struct {
		Offset   int    `json:"offset,omitempty"`
		Subjects string `json:"subjects_filter,omitempty"`
		Deleted  bool   `json:"deleted_details,omitempty"`
	}{Subjects: o.Subjects, Deleted: o.Deleted}
	type page struct {
		StreamInfo
		Total int `json:"total"`
	}

	var info *StreamInfo
	for {
		p, err := callFor[page](ctx, s.client, "STREAM.INFO."+s.name, request)
		if err != nil {
			return nil, err
		}
		if info == nil {
			info = &p.StreamInfo
		} else {
			maps.Copy(info.State.Subjects, p.State.Subjects)
		}
		request.Offset += len(p.State.Subjects)
		request.Deleted = false
		if len(p.State.Subjects) == 0 || request.Offset >= p.Total {
			break
		}
	}

	// The handle does not keep the large parts alive.
	cached := *info
	cached.State.Subjects, cached.State.Deleted = nil, nil
	s.info.Store(&cached)
	return info, nil
}

// PurgeOptions narrow a purge. The zero value purges everything.
type PurgeOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Subject is a filter that selects the messages.
	Subject string `json:"filter,omitempty"`
	// Before spares the message of this sequence and all later ones.
	Before uint64 `json:"seq,omitempty"`
	// Keep spares so many of the newest messages. It cannot be set together with Before.
	Keep uint64 `json:"keep,omitempty"`
}

// Purge removes messages, and returns how many. A nil o removes all.
func (s *Stream) Purge(ctx context.Context, o *PurgeOptions) (uint64, error) {
	if o == nil {
		o = new(PurgeOptions)
	}
	if o.Before != 0 && o.Keep != 0 {
		return 0, fmt.Errorf("%w: a purge takes Before or Keep, not both", ErrInvalidConfig)
	}
	if err := checkOptionalFilter(o.Subject); err != nil {
		return 0, err
	}
	if o.Before == 1 {
		return 0, nil // Nothing precedes it, and some stores read 1 as no bound at all.
	}
	var result struct {
		Purged uint64 `json:"purged"`
	}
	err := s.client.call(ctx, "STREAM.PURGE."+s.name, o, &result)
	return result.Purged, err
}

// DeleteMsg removes one message, or fails with [ErrMsgNotFound]. Its bytes may stay
// on disk for a while.
func (s *Stream) DeleteMsg(ctx context.Context, seq uint64) error {
	return s.removeMsg(ctx, removeRequest{Seq: seq, NoErase: true})
}

// EraseMsg is [Stream.DeleteMsg] that also overwrites the message's bytes, which is slower.
func (s *Stream) EraseMsg(ctx context.Context, seq uint64) error {
	return s.removeMsg(ctx, removeRequest{Seq: seq})
}

type removeRequest struct {
	Seq     uint64 `json:"seq"`
	NoErase bool   `json:"no_erase,omitempty"`
}

func (s *Stream) removeMsg(ctx context.Context, request removeRequest) error {
	if request.Seq == 0 {
		return errSequenceZero
	}
	return s.client.call(ctx, "STREAM.MSG.DELETE."+s.name, request, nil)
}

var errSequenceZero = fmt.Errorf("%w: sequences start at 1", ErrMsgNotFound)
