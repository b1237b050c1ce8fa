package kv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

// CreateOptions adjust one [Bucket.Create].
type CreateOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// TTL removes the key after this time, rounded up to whole seconds, unless it is
	// written again. The bucket needs a LimitMarkerTTL.
	TTL time.Duration
}

// Create is Put that fails with [ErrKeyExists] if the key has a value. A key that was
// deleted, was purged or has expired has none. A mirror or a replica that lags does not
// change the outcome.
func (b *Bucket) Create(ctx context.Context, key string, value []byte, o *CreateOptions) (uint64, error) {
	const shortestPause, longestPause = time.Millisecond, 250 * time.Millisecond
	patience, cancel := bucket.Bound(ctx, b.js)
	defer cancel()

	var expected uint64
	publish := &jetstream.PublishOptions{ExpectLastSubjectSeq: &expected, TTL: cmp.Or(o, &CreateOptions{}).TTL}
	for pause := time.Duration(0); ; {
		revision, conflict := b.write(ctx, key, value, publish)
		if !errors.Is(conflict, ErrWrongRevision) {
			return revision, conflict
		}
		tried := expected
		if last, settled := lastRevisionIn(conflict); settled {
			switch m, err := b.lastWrite(ctx, key, last); {
			case errors.Is(err, jetstream.ErrMsgNotFound):
				expected = 0
			case err != nil:
				return 0, buckets.Explain(b.name, err)
			case m.Sequence < last: // A copy that lags has answered.
			case operationOf(m.Header) == OpPut:
				return 0, fmt.Errorf("%w: %q in %s", ErrKeyExists, key, b.name)
			default:
				expected = m.Sequence
			}
		}
		if expected != tried && patience.Err() == nil {
			continue
		}
		pause = min(max(2*pause, shortestPause), longestPause)
		if err := wait.Sleep(patience, pause); err != nil {
			return 0, fmt.Errorf("kv: create %q in %s: its last revision could not be read: %w", key, b.name, err)
		}
	}
}

// lastWrite returns what the stream that takes the bucket's writes holds for a key, whose
// last revision that stream has just named. Only if it cannot be read does a mirror answer.
func (b *Bucket) lastWrite(ctx context.Context, key string, revision uint64) (*jetstream.StoredMsg, error) {
	getter, prefix := b.origin.Of(ctx, b.getter), b.readPrefix
	if getter != b.getter {
		prefix = keyPrefix(bucketOf(getter.Stream().Name()))
	}
	return getter.AtRevision(ctx, prefix+key, revision)
}

// lastRevisionIn returns the key's last revision as the refusal of a conditional write names it, or
// 0 if it does not. The matter is not settled while a cluster is still storing a rival's write.
func lastRevisionIn(conflict error) (revision uint64, settled bool) {
	const rivalInFlight = 10164
	refusal, ok := errors.AsType[*jetstream.APIError](conflict)
	if !ok || refusal.ErrCode == rivalInFlight {
		return 0, false
	}
	_, number, _ := strings.Cut(refusal.Description, "wrong last sequence: ")
	revision, _ = strconv.ParseUint(number, 10, 64)
	return revision, true
}
