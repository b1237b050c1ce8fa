package recordstream

import (
	"math"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/leaf"
)

// leastMaxPayload is what we take for granted of a server beyond a leaf node.
const leastMaxPayload = 16 << 10

// maxPayload is the most that is stored in one message even where more is allowed,
// since it may be read through a server that has the default.
func (s *Stream) maxPayload() int { return leaf.MaxPayload(s.Client()) }

// overhead bounds what comes on top of a payload: the header fields that we and the
// scheduler add, and the JSON around the answer to a get.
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

// LargestPayload returns the most to store on a subject in a message that holds no original.
func (s *Stream) LargestPayload(subject string) int { return s.pieceSize(subject, 0) }

// CanGet reports whether a get is safe for a record whose original has the given size,
// whichever release wrote it.
func (s *Stream) CanGet(subject string, original int) bool {
	const longestHead = 8 << 10
	return original+longestHead <= (s.maxPayload()-s.overhead(subject))/4*3 || leaf.IsLocal(s.Stream)
}

// SafeSize returns the size of the largest message that is known to reach a stream. All that
// is known of a server beyond a leaf node is that it has taken an original of the given size.
func SafeSize(s *jetstream.Stream, original int) int {
	if leaf.IsLocal(s) {
		return math.MaxInt32
	}
	return max(original, leastMaxPayload)
}
