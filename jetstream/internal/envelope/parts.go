package envelope

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
)

// Parts describes the messages that hold a large record's header and data.
type Parts struct {
	// Set is a subject token that is new for each write.
	Set    string `json:"set"`
	Count  int    `json:"count"`
	SHA256 string `json:"sha256"`
	// Waits is true for the parts of a parked retry, which are stored under [Retries.WaitingParts].
	Waits bool `json:"waits,omitempty"`

	headerSize, dataSize uint32
}

// Split cuts a record's header and data into pieces of at most size bytes.
func Split(r *Record, set string, size int) (*Parts, [][]byte) {
	content := slices.Concat([]byte(r.Header.String()), r.Data)
	pieces := slices.Collect(slices.Chunk(content, size))
	return &Parts{
		Set: set, Count: len(pieces), SHA256: checksum(content),
		headerSize: uint32(len(r.Header.String())), dataSize: uint32(len(r.Data)),
	}, pieces
}

// Join fills in the Header and Data of a decoded record. content is the payloads of its parts,
// concatenated in order.
func (r *Record) Join(content []byte) error {
	p := r.Parts
	if uint64(len(content)) != uint64(p.headerSize)+uint64(p.dataSize) || checksum(content) != p.SHA256 {
		return fmt.Errorf("%w: its parts do not match their checksum", ErrDamaged)
	}
	r.setContent(content, p.headerSize)
	return nil
}

func checksum(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}
