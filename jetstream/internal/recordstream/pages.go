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

// A scan reads a stream in pages, and most pages are one batched direct get. That is ten times as
// fast as single gets from the leader. But it needs a separate permission, and any replica may
// answer, even one that lags. So the leader serves short scans, slow scans, the end of every scan,
// and any page that a replica has failed to serve.
const (
	// leaderGets is the most gets that a scan has in flight to the leader.
	leaderGets = 32
	// shortScan is the longest span of sequences that is not worth a direct get.
	shortScan = 512
	// directTimeout is how long a replica has to answer. After a failure, direct gets are off for
	// directBackoffFactor times as long as the failure took, so that failures cost a small share of the
	// time.
	directTimeout, directBackoffFactor = 2 * time.Second, 30
	// replicaLag is how long a replica may take to apply a removal, if it is at most maxReplicaLag operations behind.
	replicaLag, maxReplicaLag = 500 * time.Millisecond, 1000
)

// pageReader reads the messages from next to last.
type pageReader struct {
	stream     *Stream
	filter     string
	next, last uint64
	// gets is how many gets are sent to the leader at once. stride is the average distance between
	// the sequences of two messages on the last page.
	gets   int
	stride uint64
	// directFrom is when direct gets may begin, or zero if they may not.
	directFrom time.Time
}

// NoteRemoval records that this handle has removed a message. Scans that start soon afterwards read
// from the leader at first, since a replica may still have the message.
func (s *Stream) NoteRemoval() { s.removedAt.Store(new(time.Now())) }

// directFrom returns the time from which a scan may use direct gets: when the replicas should have
// caught up with the state in info. It returns zero if the scan must not use them.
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
		case peer.Lag > maxReplicaLag:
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
	worthIt := size > leaderGets && r.last-r.next > shortScan || r.stream.mayHoldOversized && !leaf.IsLocal(r.stream.Stream)
	if worthIt && r.mayReadDirect() {
		if msgs := r.readDirect(ctx, size); len(msgs) > 0 {
			r.next = msgs[len(msgs)-1].Sequence + 1
			return page{msgs: slices.DeleteFunc(msgs, func(m *jetstream.StoredMsg) bool { return m.Sequence > r.last }), readAt: time.Now()}
		}
	}
	if r.filter != allSubjects {
		size = 1 // With a filter, each get may make the server search many messages.
	}
	msgs, err := r.readFromLeader(ctx, min(size, r.gets))
	return page{msgs, time.Now(), err}
}

func (r *pageReader) mayReadDirect() bool {
	now, offUntil := time.Now(), r.stream.directOffUntil.Load()
	return !r.directFrom.IsZero() && !now.Before(r.directFrom) && (offUntil == nil || now.After(*offUntil))
}

// readDirect reads a page with a batched direct get. It returns nothing if the get fails or the
// replica has no more messages, and the caller then asks the leader.
func (r *pageReader) readDirect(ctx context.Context, size int) []*jetstream.StoredMsg {
	asked := time.Now()
	bounded, cancel := context.WithTimeout(ctx, directTimeout)
	defer cancel()
	msgs, err := r.stream.GetBatch(bounded, int(min(uint64(size), r.last-r.next+1)), &jetstream.GetBatchOptions{
		From: r.next, Subject: r.filter, MaxBytes: pageBytes, RefuseMirror: true,
	})
	switch {
	case err == nil, ctx.Err() != nil:
	case errors.Is(err, reprise.ErrPermission): // Never ask again: each refusal is logged as an error.
		r.stream.directOffUntil.Store(new(asked.Add(math.MaxInt64)))
	default:
		r.stream.directOffUntil.Store(new(time.Now().Add(directBackoffFactor * time.Since(asked))))
	}
	return msgs
}

// seqRange is a range of sequences that one goroutine reads.
type seqRange struct {
	// The messages before next have been read. The range is complete once next reaches end.
	next, end uint64
	msgs      []*jetstream.StoredMsg
	err       error
}

// readFromLeader reads about count messages with concurrent gets. A get returns the first message
// from a given sequence on, and we do not know which sequences still hold one. So the sequences
// ahead are divided into ranges that should hold one message each.
func (r *pageReader) readFromLeader(ctx context.Context, count int) (msgs []*jetstream.StoredMsg, _ error) {
	ranges := make([]seqRange, min(uint64(count), (r.last-r.next)/r.stride+1))
	var reading sync.WaitGroup
	for i := range ranges {
		from := r.next + uint64(i)*r.stride
		ranges[i] = seqRange{next: from, end: min(from+r.stride, r.last+1)}
		reading.Go(func() { r.walk(ctx, &ranges[i]) })
	}
	reading.Wait()

	began := r.next
	for _, s := range ranges {
		if s.err != nil {
			return nil, s.err
		}
		msgs = append(msgs, s.msgs...)
		if r.next = max(r.next, s.next); s.next < s.end {
			break
		}
	}
	// The stride's growth is limited, because one long gap does not mean that more will follow.
	r.stride = max(min((r.next-began)/uint64(max(len(msgs), 1)), r.stride*pageGrowth), 1)
	return msgs, nil
}

func (r *pageReader) walk(ctx context.Context, s *seqRange) {
	const mostMessages = 4
	for s.next < s.end && len(s.msgs) < mostMessages {
		switch m, err := r.stream.nextFromLeader(ctx, r.filter, s.next); {
		case err != nil:
			s.err = err
			return
		case m == nil:
			s.next = r.last + 1
		case m.Sequence >= s.end && r.filter == allSubjects, m.Sequence > r.last:
			s.next = m.Sequence // The message belongs to a later range.
		default:
			s.msgs, s.next = append(s.msgs, m), m.Sequence+1
		}
	}
}

// nextFromLeader returns the first message that matches a filter, from a sequence on, or nil if there is none.
func (s *Stream) nextFromLeader(ctx context.Context, filter string, from uint64) (*jetstream.StoredMsg, error) {
	// A server that closes its store during a get also answers "not found". So we believe that
	// answer only when it comes twice.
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
