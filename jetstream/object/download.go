package object

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/jetstream"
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
	switch info.Chunks {
	case 0:
		return d, nil
	case 1:
		// One request costs far less than a consumer, which is left to deal with any failure.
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
		return nil, stores.Explain(s.name, err)
	}
	if d.consumer.InitialPending() < uint64(info.Chunks) {
		if err := d.checkStored(ctx); err != nil {
			d.close()
			return nil, err
		}
	}
	return d, nil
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
			return nil, fmt.Errorf("object: read %q: %w", d.info.Name, stores.Explain(d.store.name, err))
		}
		// Any other failure is for the consumer to ride out or to report.
		if err := d.checkStored(ctx); errors.Is(err, ErrChunksMissing) {
			return nil, err
		}
	}
}

// checkStored has the leader count the chunks. The consumer may be on a replica that is behind.
func (d *download) checkStored(ctx context.Context) error {
	s := d.store
	ctx, cancel := context.WithTimeout(ctx, s.js.Timeout())
	defer cancel()
	subject := s.chunkSubject(d.info.ID)
	stream, err := s.stream.Info(ctx, &jetstream.StreamInfoOptions{Subjects: subject})
	if err != nil {
		return stores.Explain(s.name, err)
	}
	leaderless := stream.Cluster != nil && stream.Cluster.Leader == "" && stream.Config.Replicas > 1
	if stored := stream.State.Subjects[subject]; stored < uint64(d.info.Chunks) && !leaderless {
		return fmt.Errorf("%w has %d of its %d", s.errAbout(ErrChunksMissing, d.info.Name), stored, d.info.Chunks)
	}
	return nil
}

func (d *download) close() {
	if d.consumer != nil {
		d.consumer.Close()
	}
}
