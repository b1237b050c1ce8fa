package object

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

const streamPrefix = "OBJ_"

var stores = &bucket.Kind{
	StreamPrefix: streamPrefix,
	Fits: func(store string, s *jetstream.StreamConfig) bool {
		ours := func(subject string) bool { return strings.HasPrefix(subject, "$O."+store+".") }
		return slices.ContainsFunc(s.Subjects, ours) || s.Mirror != nil || len(s.Sources) > 0
	},
	ErrInvalidName: ErrInvalidName, ErrNotFound: ErrStoreNotFound, ErrExists: ErrStoreExists,
}

func chunkPrefix(store string) string { return "$O." + store + ".C." }

func infoPrefix(store string) string { return "$O." + store + ".M." }

// Store is a handle on an object store. It is safe for many goroutines, and needs no closing.
type Store struct {
	js     *jetstream.Client
	stream *jetstream.Stream
	name   string
	// uploader keeps chunks out of the window, and their failures out of the
	// WaitPublished, of the caller's own async publishes.
	uploader *jetstream.Client
	writers  nameLocks
}

// Open opens a store, or fails with [ErrStoreNotFound].
func Open(ctx context.Context, js *jetstream.Client, store string) (*Store, error) {
	return newStore(stores.Open(ctx, js, store))
}

// Create creates a store. If one of that name exists, the call succeeds when the
// configs are the same, and fails with [ErrStoreExists] when they are not.
func Create(ctx context.Context, js *jetstream.Client, store string, cfg *Config) (*Store, error) {
	return newStore(stores.Create(ctx, js, store, cfg.configure(store)))
}

// Update replaces a store's config, or fails with [ErrStoreNotFound]. A field that cfg
// leaves zero goes back to its default. Settings of the stream that Config lacks are kept.
func Update(ctx context.Context, js *jetstream.Client, store string, cfg *Config) (*Store, error) {
	return newStore(stores.Update(ctx, js, store, cfg.configure(store)))
}

// CreateOrUpdate updates a store as [Update] does, or creates it if it is missing.
// Several programs may call it at once.
func CreateOrUpdate(ctx context.Context, js *jetstream.Client, store string, cfg *Config) (*Store, error) {
	return newStore(stores.CreateOrUpdate(ctx, js, store, cfg.configure(store)))
}

// Delete deletes a store with all its objects, or fails with [ErrStoreNotFound].
func Delete(ctx context.Context, js *jetstream.Client, store string) error {
	return stores.Delete(ctx, js, store)
}

// List yields the status of each store, in order of name, and ends as [jetstream.Client.Streams] does.
func List(ctx context.Context, js *jetstream.Client) iter.Seq2[*Status, error] {
	return bucket.List(ctx, js, stores, newStatus)
}

func newStore(stream *jetstream.Stream, err error) (*Store, error) {
	if err != nil {
		return nil, err
	}
	js := stream.Client()
	uploader, err := jetstream.New(js.Conn(), &jetstream.Config{Timeout: js.Timeout()})
	if err != nil {
		return nil, err
	}
	return &Store{js: js, stream: stream, name: strings.TrimPrefix(stream.Name(), streamPrefix), uploader: uploader}, nil
}

// Name returns the store's name.
func (s *Store) Name() string { return s.name }

// Status reads the store's config and size.
func (s *Store) Status(ctx context.Context) (*Status, error) {
	info, err := s.stream.Info(ctx, nil)
	if err != nil {
		return nil, stores.Explain(s.name, err)
	}
	return newStatus(s.name, info), nil
}

// Seal makes the store read-only for good, and ends its TTL. Writes then fail with
// [jetstream.ErrStreamSealed]. The store as a whole can still be deleted.
func (s *Store) Seal(ctx context.Context) error {
	_, err := stores.Update(ctx, s.js, s.name, func(cfg *jetstream.StreamConfig) error {
		cfg.Sealed = true
		return nil
	})
	return err
}
