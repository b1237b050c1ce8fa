package envelope

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// OrderedShelf is the shelf of the active worker of an ordered consumer.
const OrderedShelf = "ordered"

// BucketTokens is the number of tokens, each a hex digit, by which a shelf can be listed in pieces.
const BucketTokens = 4

// digestSize is how many bytes of a key's SHA-256 stand for it.
const digestSize = 16

// KeyToken returns the subject token that stands for a key of any length and content. A
// short, plain key is its own token, and no such key looks like the digest of another.
func KeyToken(key string) string {
	const longestPlain = 64
	odd := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
	}
	switch {
	case key == "":
		return "~"
	case len(key) <= longestPlain && !strings.ContainsFunc(key, odd):
		return key
	}
	sum := sha256.Sum256([]byte(key))
	return "~" + hex.EncodeToString(sum[:digestSize])
}

// KeyLabel returns the name by which operators know a key: the key itself, unless it is
// empty, long, not UTF-8 or could be taken for a token. Then it is the key's token.
func KeyLabel(key string) string {
	const longest = 256
	if key == "" || len(key) > longest || !utf8.ValidString(key) || isDigestToken(key) {
		return KeyToken(key)
	}
	return key
}

// TokenOfLabel returns the KeyToken of a key, given that key or its KeyLabel.
func TokenOfLabel(label string) string {
	if isDigestToken(label) {
		return label
	}
	return KeyToken(label)
}

// isDigestToken reports a token that is not its own key: the empty key's, or a digest.
func isDigestToken(s string) bool {
	digits, marked := strings.CutPrefix(s, "~")
	return marked && (len(digits) == 0 || len(digits) == 2*digestSize) && strings.Trim(digits, "0123456789abcdef") == ""
}

// Place is where a message that is set aside lies.
type Place struct {
	Shelf string
	// Key is a KeyToken.
	Key string
	// Sequence is the original's, and Born is [Record.Born] in nanoseconds since 1970.
	Sequence uint64
	Born     int64
}

// Shelves returns the filter of the messages on all shelves.
func (r Retries) Shelves() string { return r.Prefix() + "aside.>" }

// Shelf starts the subjects of the messages on one shelf. BucketTokens follow it.
func (r Retries) Shelf(shelf string) string { return r.Prefix() + "aside." + shelf + "." }

// Aside returns the subject of one message on a shelf.
func (r Retries) Aside(p Place) string { return r.Prefix() + "aside." + p.tokens() }

// PlaceOf reads a subject that Aside has returned.
func (r Retries) PlaceOf(subject string) (p Place, ok bool) {
	tokens := strings.Split(strings.TrimPrefix(subject, r.Prefix()+"aside."), ".")
	if len(tokens) != BucketTokens+4 {
		return Place{}, false
	}
	p.Shelf, p.Key = tokens[0], tokens[BucketTokens+1]
	p.Sequence, _ = strconv.ParseUint(tokens[BucketTokens+2], 10, 64)
	p.Born, _ = strconv.ParseInt(tokens[BucketTokens+3], 10, 64)
	return p, r.Aside(p) == subject
}

// ShelfParts returns the filter of the parts of large messages on shelves.
func (r Retries) ShelfParts() string { return r.Prefix() + "piece.>" }

// AsideSet returns the subject under which the parts of one message on a shelf are.
func (r Retries) AsideSet(p Place, parts *Parts) string {
	return r.Prefix() + "piece." + p.tokens() + "." + parts.Set
}

// AsideOf returns the subject of the message that a set under ShelfParts was written for.
func (r Retries) AsideOf(set string) string { return ownerOf(set, r.Prefix(), "piece", "aside") }

// Claims returns the filter of the claims on shelves.
func (r Retries) Claims() string { return r.Claim("*") }

// Claim returns the subject that names the owner of a shelf.
func (r Retries) Claim(shelf string) string { return r.Prefix() + "trial.shelf." + shelf }

// Limit returns the subject of the shared limits of a key, which is a KeyToken.
func (r Retries) Limit(key string) string { return r.Prefix() + "trial.limit." + key }

// tokens spreads any pattern of sequences evenly over the buckets.
func (p Place) tokens() string {
	const goldenRatio = 0x9E3779B97F4A7C15
	hash := p.Sequence * goldenRatio
	return fmt.Sprintf("%s.%x.%x.%x.%x.%s.%d.%d", p.Shelf, hash>>60, hash>>56&15, hash>>52&15, hash>>48&15, p.Key, p.Sequence, p.Born)
}
