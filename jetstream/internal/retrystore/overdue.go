package retrystore

import (
	"context"
	"errors"
	"math/bits"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// If the server cannot store a schedule's copy at the due time, for example in a full account, it
// does not try again. The schedule is then overdue. The only sign is that it stays in the stream,
// and no request finds schedules by their due time. So a search reads messages one at a time,
// within a budget.

const (
	// overdueAfter is how long after its due time a schedule counts as overdue. The server's
	// scheduler is itself up to 250 ms late.
	overdueAfter = 2 * time.Second
	// If the stream was written to within busyWithin, the scheduler may be working through many
	// retries that fell due together. It then gets gracePerMessage more for each message in the
	// stream.
	busyWithin, gracePerMessage = 250 * time.Millisecond, 50 * time.Microsecond
	// A search stops when it has found enoughOverdue schedules, or has run for longestSearch.
	enoughOverdue, longestSearch = 256, 5 * time.Second
)

// schedule is a parked retry as the stream holds it.
type schedule struct {
	*jetstream.StoredMsg
	due time.Time
}

// Overdue is what a search has found.
type Overdue struct {
	// Count is how many overdue schedules were found; there may be more. Longest is how far the
	// oldest of them is past its due time.
	Count   int
	Longest time.Duration
}

// search is one round of reads that look for overdue schedules.
type search struct {
	store *Store
	info  *jetstream.StreamInfo
	// The budget that is left: the number of reads, their bytes, and a deadline.
	reads, bytes int
	until        time.Time
	found        map[uint64]schedule
	err          error
}

func (s *Store) newSearch(info *jetstream.StreamInfo, reads, bytes int) *search {
	return &search{store: s, info: info, reads: reads, bytes: bytes, until: time.Now().Add(longestSearch), found: make(map[uint64]schedule)}
}

// overdueCutoff returns the time before which a schedule should have fired.
func overdueCutoff(info *jetstream.StreamInfo) time.Time {
	grace := overdueAfter
	if info.Timestamp.Sub(info.State.LastTime) < busyWithin {
		grace += time.Duration(info.State.Msgs) * gracePerMessage
	}
	return info.Timestamp.Add(-grace)
}

func (h *search) exhausted() bool {
	return h.err != nil || h.reads <= 0 || h.bytes <= 0 || len(h.found) >= enoughOverdue || time.Now().After(h.until)
}

// read reads the first message at or after a sequence, and adds it to found if it is overdue.
// sequence is 0 if there is no such message or the read failed. fires is the time at which the
// server should release the message, or zero if it is not a schedule.
func (h *search) read(ctx context.Context, from uint64) (sequence uint64, fires time.Time) {
	h.reads--
	stored, err := h.store.next(ctx, from)
	if err != nil {
		if !errors.Is(err, jetstream.ErrMsgNotFound) {
			h.err = err
		}
		return 0, time.Time{}
	}
	h.bytes -= len(stored.Data)
	due, scheduled := h.store.dueTime(stored)
	if !scheduled {
		return stored.Sequence, time.Time{}
	}
	if fires = due; stored.Time.After(due) {
		fires = stored.Time
	}
	if fires.Before(overdueCutoff(h.info)) {
		h.found[stored.Sequence] = schedule{stored, due}
	}
	return stored.Sequence, fires
}

// sample reads the newest message, the oldest, and n random ones. Schedules usually become overdue
// in large groups, so sampling finds a group long before a walk through a large stream would.
func (h *search) sample(ctx context.Context, n int) {
	first, last := h.info.State.FirstSeq, h.info.State.LastSeq
	for i := 0; i < n+2 && first <= last && !h.exhausted(); i++ {
		switch i {
		case 0:
			h.read(ctx, last)
		case 1:
			h.read(ctx, first)
		default:
			h.read(ctx, first+rand.Uint64N(last-first+1))
		}
	}
}

func (h *search) overdue() (o Overdue) {
	for _, s := range h.found {
		o.Count++
		o.Longest = max(o.Longest, h.info.Timestamp.Sub(s.due))
	}
	return o
}

// next returns the first message at or after a sequence. It prefers a direct get, whose reply is
// not in base64 and so crosses a leaf node even for a retry that fills a whole message.
func (s *Store) next(ctx context.Context, from uint64) (*jetstream.StoredMsg, error) {
	// The server answers for ">" at once, and walks every subject for any other wildcard.
	const all = ">"
	if !s.leaderOnly.Load() {
		stored, err := s.stream.GetNextMsg(ctx, all, from, nil)
		if !errors.Is(err, reprise.ErrPermission) {
			return stored, err
		}
		s.leaderOnly.Store(true)
	}
	return s.stream.GetNextMsg(ctx, all, from, recordstream.FromLeader)
}

// FindOverdue searches for overdue schedules, up to the end of the stream as last read. It changes
// nothing. If the stream is large or slow to reach, it reads only a sample.
func (s *Store) FindOverdue(ctx context.Context) (Overdue, error) {
	const reads, bytes = 5000, 64 << 20
	info := s.Info()
	if info.State.Msgs == 0 || !info.Config.AllowMsgSchedules {
		return Overdue{}, nil
	}
	h := s.newSearch(info, reads, bytes)
	h.sample(ctx, int(min(info.State.Msgs/10, reads/2)))
	for from := info.State.FirstSeq; from <= info.State.LastSeq && !h.exhausted(); {
		sequence, _ := h.read(ctx, from)
		if sequence == 0 {
			break
		}
		from = sequence + 1
	}
	return h.overdue(), h.err
}

// probes remembers a sample of the retries that this process has parked: one for each span of due
// times. Checking that these have fired finds overdue schedules within seconds, however large the
// stream is.
type probes struct {
	mu     sync.Mutex
	bySpan map[int64]probe
}

type probe struct {
	sequence uint64
	due      time.Time
}

func (p *probes) add(sequence uint64, due time.Time, delay time.Duration) {
	// The span grows with the delay, which keeps the number of probes to some hundreds.
	span := time.Second << bits.Len64(uint64(min(delay, LongestWait)/(64*time.Second)))
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bySpan == nil {
		p.bySpan = make(map[int64]probe)
	}
	p.bySpan[due.Truncate(span).Unix()] = probe{sequence, due}
}

// take removes the probes that were due before a time, and returns their sequences.
func (p *probes) take(before time.Time) (sequences []uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for span, probe := range p.bySpan {
		if probe.due.Before(before) {
			sequences = append(sequences, probe.sequence)
			delete(p.bySpan, span)
		}
	}
	return sequences
}
