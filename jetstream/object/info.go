package object

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/reprise-go/reprise/jetstream"
)

// Meta is the descriptive data that a user attaches to an object. All its text must be UTF-8.
type Meta struct {
	Description string
	// Headers has the shape of an http.Header.
	Headers  map[string][]string
	Metadata map[string]string
}

func (m *Meta) check() error {
	texts := []string{m.Description}
	for key, values := range m.Headers {
		texts = append(append(texts, key), values...)
	}
	for key, value := range m.Metadata {
		texts = append(texts, key, value)
	}
	// encoding/json would silently replace invalid bytes.
	if slices.ContainsFunc(texts, func(s string) bool { return !utf8.ValidString(s) }) {
		return fmt.Errorf("%w: an object's description, headers and metadata must be UTF-8", jetstream.ErrInvalidConfig)
	}
	return nil
}

// Link points to an object, or to a whole store if Name is empty.
type Link struct {
	Store string `json:"bucket"`
	Name  string `json:"name,omitempty"`
}

// Info describes an object or a link.
type Info struct {
	Store string
	Name  string
	Meta
	// ID is new for each put, and names the subject of the object's chunks.
	ID string
	// Size and ChunkSize are in bytes.
	Size      uint64
	Chunks    int
	ChunkSize int
	// Digest is "SHA-256=" and the content's hash in base64url.
	Digest string
	// Modified is when the server stored the info. In an Info that a write returns, it is by the
	// client's clock.
	Modified time.Time
	// Revision grows with each write to the store. See [WatchOptions.FromRevision].
	Revision uint64
	// Link is nil unless this is a link, which has no content of its own.
	Link *Link
	// Deleted is true for a deleted object. Only a [Watcher] returns such an Info.
	Deleted bool
}

func checkName(name string) error {
	if name == "" || !utf8.ValidString(name) {
		return fmt.Errorf("%w %q: an object's name must be UTF-8 and not empty", ErrInvalidName, name)
	}
	return nil
}

// Info describes an object, or fails with [ErrObjectNotFound]. It does not follow a link.
func (s *Store) Info(ctx context.Context, name string) (*Info, error) {
	r, err := s.findLive(ctx, name)
	if err != nil {
		return nil, err
	}
	return &r.Info, nil
}

// List returns the infos of the store's objects and links, sorted by name. Finding none is not an
// error. To go through more than fit in memory, use [Store.Watch].
func (s *Store) List(ctx context.Context) ([]*Info, error) {
	w, err := s.Watch(ctx, nil)
	if err != nil {
		return nil, err
	}
	// Use a map, because an object that is written during the scan arrives again.
	byName := make(map[string]*Info)
	err = w.feed.Scan(ctx, func(info *Info) {
		if info.Deleted {
			delete(byName, info.Name)
		} else {
			byName[info.Name] = info
		}
	})
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *Info) int { return strings.Compare(a.Name, b.Name) }), nil
}
