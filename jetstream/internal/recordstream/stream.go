// Package recordstream is the layer that the retry store and the letter store share. It stores
// records of any size in a stream, scans them, and keeps within the limits of the stream and the
// account. Its requests and their replies are kept small enough to cross a leaf node.
package recordstream

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"math"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/jetstream"
)

// FromLeader sends a get to the stream's leader, so that it sees the latest writes.
var FromLeader = &jetstream.GetOptions{Leader: true}

// Stream is a stream of records. It is safe for many goroutines.
type Stream struct {
	*jetstream.Stream
	// prefix starts each of its subjects.
	prefix string
	route  atomic.Pointer[route]
	// written tells the answer of a former leader from that of the present one.
	written writeMark
	// quota is nil unless the stream must never reach its limits.
	quota *quota
	// loading is a semaphore that limits how many records have their parts read at once.
	loading chan struct{}

	// mayHoldOversized is true if the stream may hold messages, written by the first release, that are
	// too large to cross a leaf node in the leader's base64 reply to a get.
	mayHoldOversized bool
	// directOffUntil is when scans may try direct gets again. removedAt is the time of the last
	// call of NoteRemoval. Either may be nil.
	directOffUntil, removedAt atomic.Pointer[time.Time]
}

// New wraps a stream whose subjects start with prefix. With keepBelowLimits, no write
// takes it so near its limits that the server would discard a message.
func New(s *jetstream.Stream, prefix string, keepBelowLimits bool) *Stream {
	rs := &Stream{Stream: s, prefix: prefix, loading: make(chan struct{}, maxLoading)}
	if keepBelowLimits {
		rs.quota, rs.mayHoldOversized = &quota{stream: s}, s.CachedInfo().Config.AllowMsgSchedules
	}
	return rs
}

// Publish stores one message. An urgent one may use the room
// that a quota keeps free.
func (s *Stream) Publish(ctx context.Context, subject string, payload []byte, o *jetstream.PublishOptions, urgent bool) (jetstream.PubAck, error) {
	return s.publish(ctx, payload, &Write{Subject: subject, Options: *o}, urgent)
}

// Replace stores a message in place of the one at sequence, which must be the last on its subject
// and of about the same size. The stream does not grow, so the write does not count against the
// quota. It fails with [ErrFull] if the stream, as last read, cannot hold both messages for a
// moment.
func (s *Stream) Replace(ctx context.Context, sequence uint64, subject string, payload []byte, o *jetstream.PublishOptions) error {
	info, cost := s.CachedInfo(), usage{int64(len(payload) + s.overhead(subject)), 1}
	if discardsOld(&info.Config) && !usageOf(&info.State).plus(cost).within(limitsOf(&info.Config)) {
		return ErrFull
	}
	o.ExpectLastSubjectSeq = &sequence
	_, err := s.publish(ctx, payload, &Write{Subject: subject, Options: *o, replaces: true}, true)
	return err
}

func (s *Stream) publish(ctx context.Context, payload []byte, w *Write, urgent bool) (jetstream.PubAck, error) {
	subject, o := w.Subject, &w.Options
	via, err := s.routeTo(ctx, subject)
	if err != nil {
		return jetstream.PubAck{}, err
	}
	o.ExpectStream = s.Name()
	publish := func(lastSeq *uint64) (jetstream.PubAck, error) {
		o.ExpectLastSeq = lastSeq
		stored, err := s.Client().Publish(conn.OnQueued(ctx, w.Queued), via, payload, o)
		if domain := s.CachedInfo().Domain; err == nil && domain != "" && stored.Domain != domain {
			err = fmt.Errorf("%w: a stream of the same name in the domain %q has answered", jetstream.ErrWrongStream, stored.Domain)
		}
		if err == nil {
			s.written.note(stored.Sequence, time.Now())
		}
		return stored, err
	}
	if s.quota == nil || w.replaces {
		return publish(nil)
	}
	return s.quota.admit(ctx, int64(len(payload)+s.overhead(subject)), urgent, publish)
}

// CountSubjects returns how many subjects match a filter. It does not ask for the list, which could
// exceed max_payload.
func (s *Stream) CountSubjects(ctx context.Context, filter string) (int, *jetstream.StreamInfo, error) {
	page, err := s.subjectsFrom(ctx, filter, math.MaxInt32)
	return page.Total, &page.StreamInfo, err
}

// SomeSubjects returns the message counts of as many of a filter's subjects as fit in
// one reply, and how many subjects there are in all.
func (s *Stream) SomeSubjects(ctx context.Context, filter string) (some map[string]uint64, total int, err error) {
	page, err := s.lastSubjects(ctx, filter)
	return page.State.Subjects, page.Total, err
}

// CountOthers returns how many messages do not match a filter, from a single snapshot of the
// stream. If too many subjects match to list them all, each unlisted subject is taken to hold one
// message.
func (s *Stream) CountOthers(ctx context.Context, filter string) (uint64, error) {
	page, err := s.lastSubjects(ctx, filter)
	matching := uint64(page.Total)
	for _, n := range page.State.Subjects {
		matching += n - 1
	}
	return page.State.Msgs - min(matching, page.State.Msgs), err
}

func (s *Stream) lastSubjects(ctx context.Context, filter string) (subjectsPage, error) {
	// After the filter's prefix, a subject has at most a consumer's name, an origin and a set.
	const longestRest = 255 + 80
	page, err := s.subjectsFrom(ctx, filter, math.MaxInt32)
	if page.Total == 0 || err != nil {
		return page, err
	}
	return s.subjectsFrom(ctx, filter, max(page.Total-s.SubjectsInReply(filter, longestRest), 0))
}

// SubjectsInReply returns how many subjects fit in one reply, if each is at most rest bytes longer
// than filter.
func (s *Stream) SubjectsInReply(filter string, rest int) int {
	return max(s.maxPayload()/2/(len(filter)+rest), 1) // Half is left for subjects that are added meanwhile.
}

// Subjects returns how many subjects match a filter, and lists them unless onlyCount is set. It fails
// rather than take the answer of a replica that has no leader, or that lacks a write of this handle.
func (s *Stream) Subjects(ctx context.Context, filter string, onlyCount bool) (int, iter.Seq[string], error) {
	offset := 0
	if onlyCount {
		offset = math.MaxInt32
	}
	written := s.written.recent(time.Now())
	page, err := s.subjectsFrom(ctx, filter, offset)
	if err == nil {
		err = cmp.Or(CheckLeader(&page.StreamInfo), checkReached(&page.StreamInfo, written))
	}
	return page.Total, maps.Keys(page.State.Subjects), err
}

// CheckLeader fails if info came from a replica of a stream that has no leader. Such a replica may
// be behind.
func CheckLeader(info *jetstream.StreamInfo) error {
	if info.Config.Replicas > 1 && info.Cluster != nil && info.Cluster.Leader == "" {
		return fmt.Errorf("the stream %s has no leader: %w", info.Config.Name, jetstream.ErrUnavailable)
	}
	return nil
}

type subjectsPage struct {
	jetstream.StreamInfo
	Total int                 `json:"total"`
	Error *jetstream.APIError `json:"error"`
}

// subjectsFrom lists the subjects from an offset to the end. The server has no way to ask for fewer.
func (s *Stream) subjectsFrom(ctx context.Context, filter string, offset int) (page subjectsPage, err error) {
	js := s.Client()
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, js.Timeout())
		defer cancel()
	}
	request, _ := json.Marshal(struct { // A string and an integer always encode.
		Filter string `json:"subjects_filter"`
		Offset int    `json:"offset"`
	}{filter, offset})
	reply, err := js.Conn().Request(ctx, js.APIPrefix()+".STREAM.INFO."+s.Name(), request)
	if err != nil {
		return page, fmt.Errorf("count the subjects of %s: %w", s.Name(), err)
	}
	if err := json.Unmarshal(reply.Data, &page); err != nil {
		return page, fmt.Errorf("%w to a count of subjects: %w", jetstream.ErrInvalidReply, err)
	}
	if page.Error != nil {
		return page, page.Error
	}
	return page, nil
}
