package recordstream

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

// A page is one batched direct get. That is ten times as fast as the leader's gets, but needs a
// permission of its own, and any replica may answer. So the leader serves short scans, slow
// ones, the end of each, and whatever a replica has failed to serve.
const (
	// leaderGets is how many gets are under way at once. Their answers, of up to 1 MiB each,
	// stay well below what a server buffers for a connection.
	leaderGets = 32
	// shortScan is the longest span of sequences that is not worth a direct get.
	shortScan = 512
	// directPatience is how long a replica has to answer, and replicaLag how long it may take to apply a removal.
	directPatience, replicaLag = 5 * time.Second, 500 * time.Millisecond
)

// pageReader reads the messages from next to last.
type pageReader struct {
	stream     *Stream
	filter     string
	next, last uint64
	// stride is how many sequences there are to a message, going by the last page.
	stride uint64
	// directFrom is when direct gets may begin, or zero if they may not.
	directFrom time.Time
}

// NoteRemoval has the scans that begin in the next moments read from the leader, so that they
// do not show what this handle has removed.
func (s *Stream) NoteRemoval() { s.removedAt.Store(new(time.Now())) }

func (s *Stream) directFrom(info *jetstream.StreamInfo) time.Time {
	behind := func(peer jetstream.PeerInfo) bool { return !peer.Current && !peer.Offline }
	switch removedAt := s.removedAt.Load(); {
	case !info.Config.AllowDirect, s.directRefused.Load(), info.Cluster != nil && slices.ContainsFunc(info.Cluster.Replicas, behind):
		return time.Time{}
	case removedAt != nil && info.Config.Replicas > 1:
		return removedAt.Add(replicaLag)
	}
	return time.Now()
}

// read returns up to size messages, and moves next past them.
func (r *pageReader) read(ctx context.Context, size int) ([]*jetstream.StoredMsg, error) {
	// The leader answers in base64, which can be too large for a leaf node's link.
	worthIt := size > leaderGets && r.last-r.next > shortScan || r.stream.mayExceedGet && !isLocal(r.stream.Stream)
	if worthIt && !r.directFrom.IsZero() && !time.Now().Before(r.directFrom) {
		if page := r.readDirect(ctx, size); len(page) > 0 {
			r.next = page[len(page)-1].Sequence + 1
			return slices.DeleteFunc(page, func(m *jetstream.StoredMsg) bool { return m.Sequence > r.last }), nil
		}
		r.directFrom = time.Time{}
	}
	if r.filter != everything {
		size = 1 // Each get may have the server search far.
	}
	return r.readFromLeader(ctx, min(size, leaderGets))
}

func (r *pageReader) readDirect(ctx context.Context, size int) []*jetstream.StoredMsg {
	ctx, cancel := context.WithTimeout(ctx, directPatience)
	defer cancel()
	page, err := r.stream.GetBatch(ctx, int(min(uint64(size), r.last-r.next+1)), &jetstream.GetBatchOptions{From: r.next, Subject: r.filter})
	if startup.IsForbidden(err) {
		r.stream.directRefused.Store(true) // Each refusal is an error in the connection's log.
	}
	return page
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
func (r *pageReader) readFromLeader(ctx context.Context, count int) (page []*jetstream.StoredMsg, _ error) {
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
			return page, s.err
		}
		page = append(page, s.msgs...)
		if r.next = max(r.next, s.next); s.next < s.end {
			break
		}
	}
	// One long gap says little of what follows it.
	r.stride = max(min((r.next-began)/uint64(max(len(page), 1)), r.stride*pageGrowth), 1)
	return page, nil
}

func (r *pageReader) walk(ctx context.Context, s *stretch) {
	const mostMessages = 4
	for s.next < s.end && len(s.msgs) < mostMessages {
		switch m, err := r.stream.GetNextMsg(ctx, r.filter, s.next, FromLeader); {
		case errors.Is(err, jetstream.ErrMsgNotFound):
			s.next = r.last + 1
		case err != nil:
			s.err = err
			return
		case m.Sequence >= s.end && r.filter == everything, m.Sequence > r.last:
			s.next = m.Sequence // It is a later stretch's.
		default:
			s.msgs, s.next = append(s.msgs, m), m.Sequence+1
		}
	}
}
