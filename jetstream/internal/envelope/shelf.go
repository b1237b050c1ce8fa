package envelope

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// OrderedShelf is the name of the shelf that the active worker of an ordered consumer uses. A shelf
// is the range of subjects on which one worker stores the messages that it sets aside.
const OrderedShelf = "ordered"

// BucketTokens is the number of subject tokens that follow a shelf's name. Each is one hex digit of
// a hash, so that a large shelf can be listed one bucket at a time.
const BucketTokens = 4

// digestSize is how many bytes of a key's SHA-256 go into its token.
const digestSize = 16

// KeyToken returns the subject token for a key of any length and content. A short key of letters,
// digits, '-' and '_' is its own token. Any other token starts with "~", so the two kinds cannot
// collide.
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

// KeyLabel returns the name that operators see for a key. That is the key itself, unless the key is
// empty, too long, not UTF-8 or looks like a digest token. In those cases it is the key's token.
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

// isDigestToken reports whether s is a token that differs from its key: "~" for the empty key, or
// "~" and a digest.
func isDigestToken(s string) bool {
	digits, marked := strings.CutPrefix(s, "~")
	return marked && (len(digits) == 0 || len(digits) == 2*digestSize) && strings.Trim(digits, "0123456789abcdef") == ""
}

// Place identifies a message on a shelf. It holds the fields of the message's subject.
type Place struct {
	Shelf string
	// Key is a KeyToken.
	Key string
	// Sequence is the original's stream sequence. Born is [Record.Born] in nanoseconds since 1970.
	Sequence uint64
	Born     int64
}

// Shelves returns the filter of the messages on all shelves.
func (r Retries) Shelves() string { return r.Prefix() + "aside.>" }

// Shelf returns the subject prefix of the messages on one shelf. The bucket tokens come next.
func (r Retries) Shelf(shelf string) string { return r.Prefix() + "aside." + shelf + "." }

// Aside returns the subject of one message on a shelf.
func (r Retries) Aside(p Place) string { return r.Prefix() + "aside." + p.tokens() }

// PlaceOf is the inverse of Aside. It reports false for any other subject.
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

// AsideSet returns the subject prefix of the parts of one message on a shelf.
func (r Retries) AsideSet(p Place, parts *Parts) string {
	return r.Prefix() + "piece." + p.tokens() + "." + parts.Set
}

// AsideOf returns the subject of the shelved message that a set of parts under ShelfParts belongs
// to.
func (r Retries) AsideOf(set string) string { return ownerOf(set, r.Prefix(), "piece", "aside") }

// Claims returns the filter of the claims on shelves.
func (r Retries) Claims() string { return r.Claim("*") }

// Claim returns the subject that names the owner of a shelf.
func (r Retries) Claim(shelf string) string { return r.Prefix() + "trial.shelf." + shelf }

// Limit returns the subject of the shared limits of a key, which is a KeyToken.
func (r Retries) Limit(key string) string { return r.Prefix() + "trial.limit." + key }

// tokens returns the place as subject tokens. The bucket tokens are a multiplicative hash of the
// sequence, which spreads any pattern of sequences evenly.
func (p Place) tokens() string {
	const goldenRatio = 0x9E3779B97F4A7C15
	hash := p.Sequence * goldenRatio
	return fmt.Sprintf("%s.%x.%x.%x.%x.%s.%d.%d", p.Shelf, hash>>60, hash>>56&15, hash>>52&15, hash>>48&15, p.Key, p.Sequence, p.Born)
}
