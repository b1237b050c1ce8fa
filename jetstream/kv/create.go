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

	// TTL removes the key after this time, rounded up to whole seconds, unless the key is written
	// again. The bucket must have a LimitMarkerTTL.
	TTL time.Duration
}

// Create is like [Bucket.Put], but fails with [ErrKeyExists] if the key has a value. A key that was
// deleted or purged, or has expired, has no value. A mirror or a replica that lags does not change
// the outcome.
func (b *Bucket) Create(ctx context.Context, key string, value []byte, o *CreateOptions) (uint64, error) {
	const shortestPause, longestPause = time.Millisecond, 250 * time.Millisecond
	retrying, cancel := bucket.Bound(ctx, b.js)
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
			case m.Sequence < last: // A replica or a mirror that lags has answered.
			case operationOf(m.Header) == OpPut:
				return 0, fmt.Errorf("%w: %q in %s", ErrKeyExists, key, b.name)
			default:
				expected = m.Sequence
			}
		}
		if expected != tried && retrying.Err() == nil {
			continue
		}
		pause = min(max(2*pause, shortestPause), longestPause)
		if err := wait.Sleep(retrying, pause); err != nil {
			return 0, fmt.Errorf("kv: create %q in %s: its last revision could not be read: %w", key, b.name, err)
		}
	}
}

// lastWrite reads a key's last message, whose revision a refused write has just reported. It reads
// from the stream that takes the bucket's writes, which for a mirror is its origin. The mirror
// answers only if the origin cannot be opened.
func (b *Bucket) lastWrite(ctx context.Context, key string, revision uint64) (*jetstream.StoredMsg, error) {
	getter, prefix := b.origin.Of(ctx, b.getter), b.readPrefix
	if getter != b.getter {
		prefix = keyPrefix(bucketOf(getter.Stream().Name()))
	}
	return getter.AtRevision(ctx, prefix+key, revision)
}

// lastRevisionIn returns the key's last revision from the error of a conditional write, or 0 if the
// error does not name it. settled is false while a cluster is still replicating another client's
// write, since the last revision is then not yet known.
func lastRevisionIn(conflict error) (revision uint64, settled bool) {
	const otherWriteInFlight = 10164
	refusal, ok := errors.AsType[*jetstream.APIError](conflict)
	if !ok || refusal.ErrCode == otherWriteInFlight {
		return 0, false
	}
	_, number, _ := strings.Cut(refusal.Description, "wrong last sequence: ")
	revision, _ = strconv.ParseUint(number, 10, 64)
	return revision, true
}
