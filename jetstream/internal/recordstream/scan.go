package recordstream

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/jetstream"
)

// everything is the filter for which the server finds the next message at once. For any
// other wildcard it may walk all of the stream's subjects, so a scan filters by itself.
const everything = ">"

const (
	// A scan reads a page at a time. Pages grow while the caller keeps up.
	firstPage, largestPage, pageGrowth = 8, 4096, 4
	// pageLife is how long a page serves. A slower caller gets the rest of it read anew.
	pageLife = 250 * time.Millisecond
	// The server does the filtering if at most one in sparse of the messages match.
	sparse = 64
)

// Query selects messages. A zero field selects all.
type Query struct {
	// Subject is a filter. If it is Selective, the scan first asks how many subjects match.
	Subject   string
	Selective bool
	// MinSeq and MaxSeq are included.
	MinSeq, MaxSeq uint64
	// Since is included, and Until is not.
	Since, Until time.Time
}

func (q *Query) matches(m *jetstream.StoredMsg) bool {
	return (q.Subject == "" || wire.Covers(q.Subject, m.Subject)) && !m.Time.Before(q.Since) && (q.Until.IsZero() || m.Time.Before(q.Until))
}

// Scan yields the messages that match a query, in order, up to the end of the stream by info.
// That must be recent. An error is the last item.
func (s *Stream) Scan(ctx context.Context, info *jetstream.StreamInfo, q *Query) iter.Seq2[*jetstream.StoredMsg, error] {
	return func(yield func(*jetstream.StoredMsg, error) bool) {
		r, err := s.newPageReader(ctx, info, q)
		for size := firstPage; err == nil && r.next <= r.last; {
			var page []*jetstream.StoredMsg
			page, err = r.read(ctx, size)
			readAt := time.Now()
			size = min(size*pageGrowth, largestPage)
			for i, m := range page {
				if err = ctx.Err(); err != nil {
					break
				}
				if i > 0 && time.Since(readAt) > pageLife {
					r.next, size = m.Sequence, i
					break
				}
				if q.matches(m) && !yield(m, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

func (s *Stream) newPageReader(ctx context.Context, info *jetstream.StreamInfo, q *Query) (r *pageReader, err error) {
	state := &info.State
	r = &pageReader{
		stream: s, filter: everything, stride: 1, directFrom: s.directFrom(info),
		next: max(state.FirstSeq, q.MinSeq, 1), last: min(state.LastSeq, cmp.Or(q.MaxSeq, state.LastSeq)),
	}
	if state.Msgs == 0 {
		r.last = 0
	}
	if q.Since.After(state.FirstTime) {
		r.next, err = s.firstSince(ctx, q.Since, r.next, r.last)
	}
	if err == nil && !q.Until.IsZero() && !q.Until.After(state.LastTime) {
		var end uint64
		end, err = s.firstSince(ctx, q.Until, r.next, r.last)
		r.last = min(r.last, end-1)
	}
	if err != nil || !q.Selective || r.next+largestPage > r.last {
		return r, err
	}
	matching, _, err := s.CountSubjects(ctx, q.Subject)
	if uint64(matching)*sparse <= min(state.Msgs, r.last-r.next) {
		r.filter = q.Subject
	}
	return r, err
}

// firstSince returns the sequence, from first to one past last, where the messages that were
// stored at or after a time begin. It bisects, since older servers cannot get by time.
func (s *Stream) firstSince(ctx context.Context, since time.Time, first, last uint64) (uint64, error) {
	for end := last + 1; first < end; {
		middle := first + (end-first)/2
		switch m, err := s.GetNextMsg(ctx, everything, middle, FromLeader); {
		case err != nil && !errors.Is(err, jetstream.ErrMsgNotFound):
			return 0, err
		case err == nil && m.Time.Before(since):
			first = m.Sequence + 1
		default:
			end = middle
		}
	}
	return first, nil
}
