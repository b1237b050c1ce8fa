package retrystore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// A shelf holds the messages that one worker has set aside because their keys must wait. Each
// message has its own subject, which names its key and its origin. So messages can be written in
// any order, a second write replaces the first, and a new owner learns all it needs from the list
// of subjects. No consumer delivers them: the owner reads a message back when its key may run, and
// removes it when it is finished.

// Shelved is a message as its shelf holds it.
type Shelved struct {
	*envelope.Record
	Place envelope.Place
	// Sequence is the message's sequence in the retry stream.
	Sequence uint64
}

// MayHaveShelves reports whether a worker with keys has ever opened the stream.
func (s *Store) MayHaveShelves() bool { return s.Info().Config.AllowMsgTTL }

// SetAside stores a record of any size on a shelf, unless its place is already taken. In that case
// it also succeeds: the stored record is of the same message, and has at least as much history. If
// that record is removed meanwhile, it fails with jetstream.ErrMsgNotFound, and can be called again.
func (s *Store) SetAside(ctx context.Context, p envelope.Place, r *envelope.Record) error {
	_, err := s.put(ctx, r, s.shelfWrite(p, jetstream.PublishOptions{ExpectLastSubjectSeq: new(uint64)}))
	if !errors.Is(err, jetstream.ErrWrongLastSeq) {
		return err
	}
	// A cluster also refuses the write while another write to the subject is still being
	// replicated, so check that a record is really there.
	_, err = s.stream.GetLastMsg(ctx, s.names.Aside(p), recordstream.FromLeader)
	return err
}

// Reshelve stores a record of any size in place of an earlier one, which may be nil.
func (s *Store) Reshelve(ctx context.Context, p envelope.Place, r *envelope.Record, earlier *Shelved) error {
	_, err := s.put(ctx, r, s.shelfWrite(p, replacing()))
	if err == nil && earlier != nil {
		s.removeShelfParts(ctx, earlier)
	}
	return err
}

// replacing returns the publish options for a message that replaces all others on its subject.
func replacing() (o jetstream.PublishOptions) {
	o.Header.Set("Nats-Rollup", "sub")
	return o
}

func (s *Store) shelfWrite(p envelope.Place, o jetstream.PublishOptions) *recordstream.Write {
	set := func(_ envelope.Origin, parts *envelope.Parts) string { return s.names.AsideSet(p, parts) }
	return &recordstream.Write{Format: envelope.Retry, Subject: s.names.Aside(p), Set: set, Options: o}
}

// ReadBack returns the message at a place, or fails with jetstream.ErrMsgNotFound.
func (s *Store) ReadBack(ctx context.Context, p envelope.Place) (*Shelved, error) {
	stored, err := s.stream.GetLastMsg(ctx, s.names.Aside(p), recordstream.FromLeader)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		// If the message were there after all, the later messages of its ordered key would overtake it.
		return nil, cmp.Or(s.stream.ConfirmGone(ctx, s.names.Aside(p)), err)
	} else if err != nil {
		return nil, err
	}
	r, err := envelope.Decode(envelope.Retry, stored.Data)
	if err == nil && r.Parts != nil {
		err = s.stream.Load(ctx, r, s.names.AsideSet(p, r.Parts))
	}
	return &Shelved{Record: r, Place: p, Sequence: stored.Sequence}, err
}

// Unshelve removes a message that is finished, and reports whether it was still there.
func (s *Store) Unshelve(ctx context.Context, m *Shelved) (bool, error) {
	purged, err := s.stream.Purge(ctx, &jetstream.PurgeOptions{Subject: s.names.Aside(m.Place)})
	if err == nil {
		s.removeShelfParts(ctx, m)
	}
	return purged > 0, err
}

func (s *Store) removeShelfParts(ctx context.Context, m *Shelved) {
	if m.Parts != nil {
		_ = s.stream.RemoveSet(ctx, s.names.AsideSet(m.Place, m.Parts)) // The sweeper finds what this leaves.
	}
}

func (s *Store) removeShelfOrphans(ctx context.Context, age time.Duration) error {
	return s.stream.RemoveOrphans(ctx, s.names.ShelfParts(), age, func(set string, _ time.Time) (bool, error) {
		r, err := s.lastRecord(ctx, s.names.AsideOf(set))
		return err != nil || r != nil && r.Parts != nil && strings.HasSuffix(set, "."+r.Parts.Set), err
	})
}

// IsEmpty reports whether a shelf holds no message.
func (s *Store) IsEmpty(ctx context.Context, shelf string) (bool, error) {
	n, _, err := s.stream.Subjects(ctx, s.names.Shelf(shelf)+">", true)
	return n == 0, err
}

// ListShelf calls found for each message on a shelf, in no particular order. The shelf "*" stands
// for all shelves. A large shelf is listed in buckets, each of which fits in one reply.
func (s *Store) ListShelf(ctx context.Context, shelf string, found func(envelope.Place)) error {
	const longestRest, atOnce = 150, 8 // The buckets, a key's token, a sequence and a time.
	prefix := s.names.Shelf(shelf)
	n, _, err := s.stream.Subjects(ctx, prefix+">", true)
	if n == 0 || err != nil {
		return err
	}
	buckets := []string{prefix}
	for tokens := 0; tokens < envelope.BucketTokens && n/len(buckets) > s.stream.SubjectsInReply(prefix, longestRest); tokens++ {
		buckets = splitBuckets(buckets) // The messages are spread evenly.
	}
	var mu sync.Mutex
	var listing sync.WaitGroup
	for some := range slices.Chunk(buckets, max(len(buckets)/atOnce, 1)) {
		listing.Go(func() {
			for _, bucket := range some {
				_, subjects, failure := s.stream.Subjects(ctx, bucket+">", false)
				mu.Lock()
				for subject := range subjects {
					if p, ours := s.names.PlaceOf(subject); ours {
						found(p)
					}
				}
				err = cmp.Or(err, failure)
				if mu.Unlock(); failure != nil {
					return
				}
			}
		})
	}
	listing.Wait()
	return err
}

func splitBuckets(prefixes []string) (finer []string) {
	for _, prefix := range prefixes {
		for digit := range int64(16) {
			finer = append(finer, prefix+strconv.FormatInt(digit, 16)+".")
		}
	}
	return finer
}

// ClaimedShelves returns the shelves that have a stored claim, even an expired or released one.
func (s *Store) ClaimedShelves(ctx context.Context) (shelves []string, err error) {
	claims, _, err := s.stream.SomeSubjects(ctx, s.names.Claims())
	for subject := range claims {
		shelves = append(shelves, subject[strings.LastIndexByte(subject, '.')+1:])
	}
	return shelves, err
}

// OldestShelf returns the shelf that holds the oldest shelved message, or "" if there is none. It
// lets a worker find a shelf whose claim has been purged.
func (s *Store) OldestShelf(ctx context.Context) (string, error) {
	oldest, err := s.stream.GetNextMsg(ctx, s.names.Shelves(), 1, recordstream.FromLeader)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	if p, ours := s.names.PlaceOf(oldest.Subject); ours {
		return p.Shelf, nil
	}
	return "", nil
}
