package recordstream

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/leaf"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

// A page is mostly one batched direct get. That is ten times as fast as the leader's gets, but needs a
// permission of its own, and any replica may answer. So the leader serves short scans, slow
// ones, the end of each, and whatever a replica has failed to serve.
const (
	// leaderGets is the most gets that are under way at once.
	leaderGets = 32
	// shortScan is the longest span of sequences that is not worth a direct get.
	shortScan = 512
	// directPatience is how long a replica has to answer. After a failure, direct gets
	// rest for restFactor times as long as it took, so that failures cost a small share of the time.
	directPatience, restFactor = 2 * time.Second, 30
	// replicaLag is how long a replica may take to apply a removal, if it is at most mostLag operations behind.
	replicaLag, mostLag = 500 * time.Millisecond, 1000
)

// pageReader reads the messages from next to last.
type pageReader struct {
	stream     *Stream
	filter     string
	next, last uint64
	// gets is how many gets the leader is sent at once, and stride how many
	// sequences there are to a message, going by the last page.
	gets   int
	stride uint64
	// directFrom is when direct gets may begin, or zero if they may not.
	directFrom time.Time
}

// NoteRemoval has scans read from the leader for the next moments, so that they
// do not show what this handle has removed before they began.
func (s *Stream) NoteRemoval() { s.removedAt.Store(new(time.Now())) }

// directFrom returns when the replicas will have applied what the leader had when it gave an info, or zero for never.
func (s *Stream) directFrom(info *jetstream.StreamInfo) time.Time {
	if !info.Config.AllowDirect {
		return time.Time{}
	}
	from := time.Now()
	if info.Config.Replicas <= 1 || info.Cluster == nil {
		return from
	}
	if removedAt := s.removedAt.Load(); removedAt != nil {
		from = removedAt.Add(replicaLag)
	}
	for _, peer := range info.Cluster.Replicas {
		switch {
		case peer.Current, peer.Offline:
		case peer.Lag > mostLag:
			return time.Time{}
		default:
			from = time.Now().Add(replicaLag)
		}
	}
	return from
}

// page is the result of one read.
type page struct {
	msgs   []*jetstream.StoredMsg
	readAt time.Time
	err    error
}

// read reads about size messages, and moves next past them.
func (r *pageReader) read(ctx context.Context, size int) page {
	// The leader answers in base64, which can be too large for a leaf node's link.
	worthIt := size > leaderGets && r.last-r.next > shortScan || r.stream.mayExceedGet && !leaf.IsLocal(r.stream.Stream)
	if worthIt && r.mayReadDirect() {
		if msgs := r.readDirect(ctx, size); len(msgs) > 0 {
			r.next = msgs[len(msgs)-1].Sequence + 1
			return page{msgs: slices.DeleteFunc(msgs, func(m *jetstream.StoredMsg) bool { return m.Sequence > r.last }), readAt: time.Now()}
		}
	}
	if r.filter != everything {
		size = 1 // Each get may have the server search far.
	}
	msgs, err := r.readFromLeader(ctx, min(size, r.gets))
	return page{msgs, time.Now(), err}
}

func (r *pageReader) mayReadDirect() bool {
	now, restsUntil := time.Now(), r.stream.directRestsUntil.Load()
	return !r.directFrom.IsZero() && !now.Before(r.directFrom) && (restsUntil == nil || now.After(*restsUntil))
}

// readDirect returns nothing if it fails, or if the replica has no more. The leader then has the last word.
func (r *pageReader) readDirect(ctx context.Context, size int) []*jetstream.StoredMsg {
	asked := time.Now()
	patient, cancel := context.WithTimeout(ctx, directPatience)
	defer cancel()
	msgs, err := r.stream.GetBatch(patient, int(min(uint64(size), r.last-r.next+1)), &jetstream.GetBatchOptions{
		From: r.next, Subject: r.filter, MaxBytes: pageBytes, RefuseMirror: true,
	})
	switch {
	case err == nil, ctx.Err() != nil:
	case errors.Is(err, reprise.ErrPermission): // Each refusal is an error in the connection's log.
		r.stream.directRestsUntil.Store(new(asked.Add(math.MaxInt64)))
	default:
		r.stream.directRestsUntil.Store(new(time.Now().Add(restFactor * time.Since(asked))))
	}
	return msgs
}

// stretch is a span of sequences that one goroutine reads.
type stretch struct {
	// The messages before next have been read. The stretch is whole once next has reached end.
	next, end uint64
	msgs      []*jetstream.StoredMsg
	err       error
}

// readFromLeader reads several stretches side by side. A get names a sequence, and it is not
// known which of those still hold a message, so each stretch is as long as should hold one.
func (r *pageReader) readFromLeader(ctx context.Context, count int) (msgs []*jetstream.StoredMsg, _ error) {
	stretches := make([]stretch, min(uint64(count), (r.last-r.next)/r.stride+1))
	var reading sync.WaitGroup
	for i := range stretches {
		from := r.next + uint64(i)*r.stride
		stretches[i] = stretch{next: from, end: min(from+r.stride, r.last+1)}
		reading.Go(func() { r.walk(ctx, &stretches[i]) })
	}
	reading.Wait()

	began := r.next
	for _, s := range stretches {
		if s.err != nil {
			return nil, s.err
		}
		msgs = append(msgs, s.msgs...)
		if r.next = max(r.next, s.next); s.next < s.end {
			break
		}
	}
	// One long gap says little of what follows it.
	r.stride = max(min((r.next-began)/uint64(max(len(msgs), 1)), r.stride*pageGrowth), 1)
	return msgs, nil
}

func (r *pageReader) walk(ctx context.Context, s *stretch) {
	const mostMessages = 4
	for s.next < s.end && len(s.msgs) < mostMessages {
		switch m, err := r.stream.nextFromLeader(ctx, r.filter, s.next); {
		case err != nil:
			s.err = err
			return
		case m == nil:
			s.next = r.last + 1
		case m.Sequence >= s.end && r.filter == everything, m.Sequence > r.last:
			s.next = m.Sequence // It is a later stretch's.
		default:
			s.msgs, s.next = append(s.msgs, m), m.Sequence+1
		}
	}
}

// nextFromLeader returns the first message that matches a filter, from a sequence on, or nil if there is none.
func (s *Stream) nextFromLeader(ctx context.Context, filter string, from uint64) (*jetstream.StoredMsg, error) {
	// A server that closes its store during a get finds no message either. So it must say that twice.
	for range 2 {
		m, err := startup.Need(ctx, s.Client(), func(ctx context.Context) (*jetstream.StoredMsg, error) {
			return s.GetNextMsg(ctx, filter, from, FromLeader)
		})
		if !errors.Is(err, jetstream.ErrMsgNotFound) {
			return m, err
		}
	}
	return nil, nil
}
