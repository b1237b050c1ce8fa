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

// chunkWait is how long a reader waits for a chunk before it checks that the object's chunks still
// exist.
const chunkWait = 500 * time.Millisecond

// download fetches the chunks of one object, in order.
type download struct {
	store *Store
	info  *Info
	// consumer is nil if the object has no chunk, or if its only chunk has been fetched into only.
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
	// A single get costs far less than a consumer. If it fails for any reason, we fall back to the
	// consumer.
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

// checkDeliverable refuses an object in another domain whose chunks exceed the max_payload of the
// connection's server. That server would drop its link to the domain at the first chunk.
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

// largestChunk estimates the size of an object's largest chunk from its info. If the writer sent
// chunks smaller than ChunkSize, only their mean size is known, and that is returned.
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
		brief, cancel := context.WithTimeout(ctx, chunkWait)
		m, err := d.consumer.Next(brief)
		cancel()
		if err == nil {
			return m.Data(), nil
		}
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return nil, fmt.Errorf("object: read %q: %w", d.info.Name, stores.ExplainConsumer(ctx, d.store.js, d.store.name, err))
		}
		// Only missing chunks end the read here. The consumer recovers from any other failure, or
		// reports it.
		if err := d.store.checkStored(ctx, d.info); errors.Is(err, ErrChunksMissing) {
			return nil, err
		}
	}
}

// checkStored asks the stream's leader whether all of an object's chunks are there. A consumer's
// count will not do, since it may come from a replica that is behind.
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
