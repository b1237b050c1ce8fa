package recordstream

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

// allSubjects is the only wildcard filter for which the server finds the next message at once. For
// any other it may walk all the stream's subjects, so a scan usually filters on the client.
const allSubjects = ">"

const (
	// A scan reads a page at a time. Pages grow while the caller keeps up.
	firstPage, largestPage, pageGrowth = 8, 4096, 4
	// From this size on, the server works on the next page while the caller works on this one.
	readAheadFrom = 1024
	// pageBytes is about the most that is asked for at once, well below what a server buffers for a connection.
	pageBytes = 2 << 20
	// pageLife is how long a page counts as fresh. If the caller takes longer, the rest of the page
	// is read again.
	pageLife = 250 * time.Millisecond
	// The server does the filtering if at most one message in sparseRatio matches.
	sparseRatio = 64
)

// Query selects messages. A zero field selects all.
type Query struct {
	// Subject is a subject filter. Selective says that it may match few messages. The scan then
	// counts the matching subjects first, to decide whether the server should do the filtering.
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

// Scan yields the messages that match a query, in stream order. It stops at the last sequence in
// info, which must be recent. It carries on across a change of leader. An error ends the scan.
func (s *Stream) Scan(ctx context.Context, info *jetstream.StreamInfo, q *Query) iter.Seq2[*jetstream.StoredMsg, error] {
	return func(yield func(*jetstream.StoredMsg, error) bool) {
		r, err := s.newPageReader(ctx, info, q)
		if err == nil {
			err = r.serve(ctx, func(m *jetstream.StoredMsg) bool { return !q.matches(m) || yield(m, nil) })
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// serve calls take with each message, until that returns false.
func (r *pageReader) serve(ctx context.Context, take func(*jetstream.StoredMsg) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	// While ahead is not nil, another goroutine is reading the next page and owns r.
	var ahead chan page
	awaitAhead := func() (p page) {
		if ahead != nil {
			p, ahead = <-ahead, nil
		}
		return p
	}
	defer awaitAhead()
	defer cancel()

	for size := firstPage; ahead != nil || r.next <= r.last; {
		var p page
		if ahead != nil {
			p = awaitAhead()
		} else {
			p = r.read(ctx, size)
		}
		if p.err != nil {
			return p.err
		}
		end := r.next
		if size >= readAheadFrom && r.next <= r.last {
			ahead = make(chan page, 1)
			go func(into chan<- page, size int) { into <- r.read(ctx, size) }(ahead, size)
		}
		began, taken := time.Now(), 0
		for _, m := range p.msgs {
			if err := ctx.Err(); err != nil || !take(m) {
				return err
			}
			if taken++; time.Since(p.readAt) > pageLife {
				awaitAhead()
				if r.next = end; taken < len(p.msgs) {
					r.next = p.msgs[taken].Sequence
				}
				break
			}
		}
		size = nextPageSize(size, taken, time.Since(began))
	}
	return nil
}

// nextPageSize returns the size of the next page, given that the caller needed the time took for
// taken messages of the last one. It aims for a third of pageLife, because a page that is read
// ahead waits as long again before the caller gets to it.
func nextPageSize(last, taken int, took time.Duration) int {
	size := min(last*pageGrowth, largestPage)
	if taken > 0 && took > 0 {
		size = int(min(int64(size), int64(taken)*int64(pageLife/3)/int64(took)))
	}
	return max(size, 1)
}

// LeaderInfo returns an info for Scan. It waits out an election, during which a replica
// may answer with a state that lacks the latest messages.
func (s *Stream) LeaderInfo(ctx context.Context) (*jetstream.StreamInfo, error) {
	return startup.Do(ctx, s.Client(), func(ctx context.Context) (*jetstream.StreamInfo, error) {
		info, err := s.Info(ctx, nil)
		if err != nil {
			return nil, err
		}
		return info, CheckLeader(info)
	})
}

func (s *Stream) newPageReader(ctx context.Context, info *jetstream.StreamInfo, q *Query) (r *pageReader, err error) {
	state := &info.State
	r = &pageReader{
		stream: s, filter: allSubjects, stride: 1, directFrom: s.directFrom(info),
		next: max(state.FirstSeq, q.MinSeq, 1), last: min(state.LastSeq, cmp.Or(q.MaxSeq, state.LastSeq)),
	}
	if state.Msgs == 0 {
		r.last = 0
		return r, nil
	}
	r.gets = int(min(max(pageBytes/(state.Bytes/state.Msgs+1), 1), leaderGets))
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
	if uint64(matching)*sparseRatio <= min(state.Msgs, r.last-r.next) {
		r.filter = q.Subject
	}
	return r, err
}

// firstSince returns the sequence at which the messages stored at or after since begin. The result
// is between first and last+1. It uses a binary search, because older servers cannot get by time.
func (s *Stream) firstSince(ctx context.Context, since time.Time, first, last uint64) (uint64, error) {
	for end := last + 1; first < end; {
		middle := first + (end-first)/2
		switch m, err := s.nextFromLeader(ctx, allSubjects, middle); {
		case err != nil:
			return 0, err
		case m != nil && m.Time.Before(since):
			first = m.Sequence + 1
		default:
			end = middle
		}
	}
	return first, nil
}
