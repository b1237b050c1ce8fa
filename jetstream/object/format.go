package object

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

const digestPrefix = "SHA-256="

// document is an Info as ADR-20 stores it.
type document struct {
	Name        string              `json:"name"`
	Description string              `json:"description,omitempty"`
	Headers     map[string][]string `json:"headers,omitempty"`
	Metadata    map[string]string   `json:"metadata,omitempty"`
	Options     struct {
		Link      *Link `json:"link,omitempty"`
		ChunkSize int   `json:"max_chunk_size,omitempty"`
	} `json:"options"`
	Store   string `json:"bucket"`
	ID      string `json:"nuid"`
	Size    uint64 `json:"size"`
	Chunks  int    `json:"chunks"`
	Digest  string `json:"digest"`
	Deleted bool   `json:"deleted"`

	// LegacyOptions is read but never written. It belongs to a format that nats.zig once used,
	// which also has the digest in hex, and the name unencoded in the subject.
	LegacyOptions struct {
		ChunkSize int `json:"chunk_size"`
	} `json:"opts,omitzero"`
}

func encodeInfo(info *Info) ([]byte, error) {
	d := document{
		Name: info.Name, Description: info.Description, Headers: info.Headers, Metadata: info.Metadata,
		Store: info.Store, ID: info.ID, Size: info.Size, Chunks: info.Chunks, Digest: info.Digest, Deleted: info.Deleted,
	}
	d.Options.Link, d.Options.ChunkSize = info.Link, info.ChunkSize
	return json.Marshal(d)
}

func decodeInfo(store string, data []byte, revision uint64, stored time.Time) (*Info, error) {
	var d document
	if err := json.Unmarshal(data, &d); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidInfo, err)
	}
	// An id with a wildcard would read and purge the chunks of other objects.
	if d.Name == "" || d.Chunks < 0 || (d.ID != "" || d.Chunks > 0) && !bucket.IsName(d.ID) {
		return nil, fmt.Errorf("%w: it has the name %q, the nuid %q and %d chunks", ErrInvalidInfo, d.Name, d.ID, d.Chunks)
	}
	return &Info{
		Store: store, Name: d.Name, Meta: Meta{Description: d.Description, Headers: d.Headers, Metadata: d.Metadata},
		ID: d.ID, Size: d.Size, Chunks: d.Chunks, ChunkSize: max(d.Options.ChunkSize, d.LegacyOptions.ChunkSize),
		Digest: normalDigest(d.Digest), Modified: stored.UTC(), Revision: revision, Link: d.Options.Link, Deleted: d.Deleted,
	}, nil
}

func formatDigest(sum []byte) string { return digestPrefix + base64.URLEncoding.EncodeToString(sum) }

// normalDigest converts the encodings of a SHA-256 digest that clients have used to the standard
// one. It returns any other text unchanged.
func normalDigest(digest string) string {
	sum, err := hex.DecodeString(digest)
	if algorithm, text, ok := strings.Cut(digest, "="); ok && strings.EqualFold(algorithm+"=", digestPrefix) {
		sum, err = base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	}
	if err != nil || len(sum) != sha256.Size {
		return digest
	}
	return formatDigest(sum)
}

// infoSubject returns the standard subject of a name's info, which is the only one that we write.
func (s *Store) infoSubject(name string) string {
	return infoPrefix(s.name) + base64.URLEncoding.EncodeToString([]byte(name))
}

// infoSubjects returns the standard subject of a name's info, followed by its foreign subjects:
// those on which other clients have been known to store it. They have the name in base64 without
// padding, in the standard base64 alphabet, or unencoded.
func (s *Store) infoSubjects(name string) []string {
	subjects := []string{s.infoSubject(name)}
	add := func(spelling string) {
		if subject := infoPrefix(s.name) + spelling; !slices.Contains(subjects, subject) {
			subjects = append(subjects, subject)
		}
	}
	for _, encoding := range []*base64.Encoding{base64.RawURLEncoding, base64.StdEncoding, base64.RawStdEncoding} {
		add(encoding.EncodeToString([]byte(name)))
	}
	if fitsInSubject(name) {
		add(name)
	}
	return subjects
}

func fitsInSubject(name string) bool {
	for token := range strings.SplitSeq(name, ".") {
		if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' || r == '*' || r == '>' }) {
			return false
		}
	}
	return true
}

func (s *Store) chunkSubject(id string) string { return chunkPrefix(s.name) + id }
