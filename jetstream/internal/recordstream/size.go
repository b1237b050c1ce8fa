package recordstream

import (
	"math"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/leaf"
)

// assumedMaxPayload is the max_payload that we assume of a server on the far side of a leaf node.
const assumedMaxPayload = 16 << 10

// maxPayload returns the largest message to store. It can be less than our server allows, because
// the message may be read through a server that has the default max_payload.
func (s *Stream) maxPayload() int { return leaf.MaxPayload(s.Client()) }

// overhead returns an upper bound on the bytes that are added to a payload: the header fields that
// we and the scheduler set, and the JSON around the reply to a get.
func (s *Stream) overhead(subject string) int { return 448 + 3*len(subject) + 2*len(s.Name()) }

// pieceSize returns the most to store in one message, for an original of the given size.
func (s *Stream) pieceSize(subject string, original int) int {
	overhead, cfg := s.overhead(subject), &s.CachedInfo().Config
	size := (s.maxPayload() - overhead) / 4 * 3 // The answer to a get is in base64.
	size = min(size, SafeSize(s.Stream, original)-overhead)
	if cfg.MaxMsgSize > 0 {
		size = min(size, int(cfg.MaxMsgSize)-overhead)
	}
	if s.quota != nil && discardsOld(cfg) && cfg.MaxBytes > 0 {
		size = int(min(int64(size), cfg.MaxBytes/largestShare-int64(overhead)))
	}
	return size
}

// LargestPayload returns the largest payload for a bookkeeping message on a subject, such as a note
// or a report.
func (s *Stream) LargestPayload(subject string) int { return s.pieceSize(subject, 0) }

// CanGet reports whether the reply to a get is certain to fit through a leaf node, for a record
// whose original has the given size. It holds whichever release wrote the record.
func (s *Stream) CanGet(subject string, original int) bool {
	const longestHead = 8 << 10
	return original+longestHead <= (s.maxPayload()-s.overhead(subject))/4*3 || leaf.IsLocal(s.Stream)
}

// SafeSize returns the size of the largest message that is known to reach a stream. For a stream
// beyond a leaf node, we cannot see its server's max_payload. We know only that the server has
// accepted an original of the given size.
func SafeSize(s *jetstream.Stream, original int) int {
	if leaf.IsLocal(s) {
		return math.MaxInt32
	}
	return max(original, assumedMaxPayload)
}
