package object

import (
	"context"
	"iter"
	"strings"
	"sync/atomic"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

const streamPrefix = "OBJ_"

var stores = &bucket.Kind{
	StreamPrefix: streamPrefix,
	Fits: func(store string, s *jetstream.StreamConfig) bool {
		return listensFor(store, s) || s.Mirror != nil || len(s.Sources) > 0
	},
	ErrInvalidName: ErrInvalidName, ErrNotFound: ErrStoreNotFound, ErrExists: ErrStoreExists,
}

func chunkPrefix(store string) string { return "$O." + store + ".C." }

func infoPrefix(store string) string { return "$O." + store + ".M." }

// Store is a handle on an object store. It is safe for many goroutines, and needs no closing.
//
// A put, delete or other change fails with [jetstream.ErrWrongStream] if its messages would also
// reach a store of the same name in another account or domain. A drain of the connection waits for
// the changes in progress.
type Store struct {
	js     *jetstream.Client
	stream *jetstream.Stream
	name   string
	getter *bucket.Getter
	// local is a client for the connection's own JetStream. Chunks are also published through it,
	// so that they do not count against the caller's limit on async publishes, and their failures
	// do not show in the caller's WaitPublished.
	local   *jetstream.Client
	route   atomic.Pointer[route]
	writers nameLocks
	// infoRefused says that the user may not read the stream's info, so that puts do not ask again.
	infoRefused atomic.Bool

	// origin and originStore are used only if the store is a mirror.
	origin      bucket.Origin
	originStore atomic.Pointer[Store]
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
// leaves zero goes back to its default, except for MaxConsumers. Settings of the stream that
// Config lacks are kept.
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

// List yields the status of each store, sorted by name. It reports errors as
// [jetstream.Client.Streams] does.
func List(ctx context.Context, js *jetstream.Client) iter.Seq2[*Status, error] {
	return bucket.List(ctx, js, stores, newStatus)
}

func newStore(stream *jetstream.Stream, err error) (*Store, error) {
	if err != nil {
		return nil, err
	}
	js := stream.Client()
	local, err := jetstream.New(js.Conn(), &jetstream.Config{Timeout: js.Timeout()})
	if err != nil {
		return nil, err
	}
	return storeOn(bucket.NewGetter(stream), local), nil
}

func storeOn(getter *bucket.Getter, local *jetstream.Client) *Store {
	stream := getter.Stream()
	return &Store{js: stream.Client(), stream: stream, name: strings.TrimPrefix(stream.Name(), streamPrefix), getter: getter, local: local}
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

// Seal makes the store read-only for ever, and turns off its TTL. Writes then fail with
// [jetstream.ErrStreamSealed]. The store as a whole can still be deleted.
func (s *Store) Seal(ctx context.Context) error {
	_, err := stores.Update(ctx, s.js, s.name, func(cfg *jetstream.StreamConfig) error {
		cfg.Sealed = true
		return nil
	})
	return err
}
