package object

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/leaf"
)

// silence is how long a reader waits for a chunk before it asks whether that still exists.
const silence = 500 * time.Millisecond

// download brings the chunks of one object, in order.
type download struct {
	store *Store
	info  *Info
	// consumer is nil for an object of no chunk, or of only one.
	consumer *jetstream.OrderedConsumer
	only     []byte
}

func (s *Store) download(ctx context.Context, info *Info) (*download, error) {
	d := &download{store: s, info: info}
	subject := s.chunkSubject(info.ID)
	if info.Chunks == 0 {
		return d, nil
	}
	if err := s.checkDeliverable(info); err != nil {
		return nil, err
	}
	// One request costs far less than a consumer, which is left to deal with any failure.
	if info.Chunks == 1 && s.getter.FitsInAnswer(int(min(info.Size, math.MaxInt32))) {
		if m, err := s.stream.GetLastMsg(ctx, subject, nil); err == nil {
			d.only = m.Data
			return d, nil
		}
	}
	chunkSize := max(info.Size/uint64(info.Chunks), 1)
	window := int(max(min(maxWindowBytes/chunkSize, maxWindowChunks), 2))
	var err error
	d.consumer, err = s.js.OrderedConsumer(ctx, s.stream.Name(), &jetstream.OrderedOptions{FilterSubjects: []string{subject}, MaxMessages: window})
	if err != nil {
		return nil, stores.ExplainConsumer(ctx, s.js, s.name, err)
	}
	if d.consumer.InitialPending() < uint64(info.Chunks) {
		if err := s.checkStored(ctx, info); err != nil {
			d.close()
			return nil, err
		}
	}
	return d, nil
}

// checkDeliverable refuses an object of another domain whose chunks are too large for the
// connection's server, which would drop its link to that domain at the first of them.
func (s *Store) checkDeliverable(info *Info) error {
	server := s.js.Conn().ServerInfo()
	if s.stream.CachedInfo().Domain == server.Domain || leaf.IsLocal(s.stream) || server.MaxPayload <= 0 {
		return nil
	}
	if size := largestChunk(info); size > uint64(server.MaxPayload) {
		return fmt.Errorf("%w has chunks of %d bytes, and the connection's server takes %d",
			s.errAbout(reprise.ErrMaxPayload, info.Name), size, server.MaxPayload)
	}
	return nil
}

// largestChunk returns the size of an object's largest chunk as far as its info tells. A client
// may send chunks below ChunkSize, of which only the mean is known.
func largestChunk(info *Info) uint64 {
	chunks, full := uint64(info.Chunks), uint64(max(info.ChunkSize, 1))
	if (info.Size+full-1)/full == chunks {
		return min(full, info.Size)
	}
	return (info.Size + chunks - 1) / chunks
}

func (d *download) next(ctx context.Context) ([]byte, error) {
	if d.consumer == nil {
		return d.only, nil
	}
	for {
		brief, cancel := context.WithTimeout(ctx, silence)
		m, err := d.consumer.Next(brief)
		cancel()
		if err == nil {
			return m.Data(), nil
		}
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return nil, fmt.Errorf("object: read %q: %w", d.info.Name, stores.ExplainConsumer(ctx, d.store.js, d.store.name, err))
		}
		// Any other failure is for the consumer to ride out or to report.
		if err := d.store.checkStored(ctx, d.info); errors.Is(err, ErrChunksMissing) {
			return nil, err
		}
	}
}

// checkStored has the leader count an object's chunks. A consumer may be on a replica that is behind.
func (s *Store) checkStored(ctx context.Context, info *Info) error {
	ctx, cancel := context.WithTimeout(ctx, s.js.Timeout())
	defer cancel()
	subject := s.chunkSubject(info.ID)
	stream, err := s.stream.Info(ctx, &jetstream.StreamInfoOptions{Subjects: subject})
	if err != nil {
		return stores.Explain(s.name, err)
	}
	leaderless := stream.Cluster != nil && stream.Cluster.Leader == "" && stream.Config.Replicas > 1
	if stored := stream.State.Subjects[subject]; stored < uint64(info.Chunks) && !leaderless {
		return fmt.Errorf("%w has %d of its %d", s.errAbout(ErrChunksMissing, info.Name), stored, info.Chunks)
	}
	return nil
}

// holdsDrain reports whether a drain of the connection waits for the download.
func (d *download) holdsDrain() bool { return d.consumer != nil }

func (d *download) close() {
	if d.consumer != nil {
		d.consumer.Close()
	}
}
