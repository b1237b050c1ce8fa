package retries

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
)

// HoldReason says why a key is held up.
type HoldReason string

// The reasons for which a key is held up. If several apply, the last of them in this list is
// reported.
const (
	// HeldByLimit means that the key has reached its concurrency limit or its rate limit.
	HeldByLimit HoldReason = "limit"
	// HeldByOrder means that the key is ordered, and its first message is running or not yet due.
	HeldByOrder HoldReason = "order"
	// HeldByBreaker means that the key's circuit breaker is open.
	HeldByBreaker HoldReason = "breaker"
	// HeldByPause means that [Queue.PauseKey] has paused the key.
	HeldByPause HoldReason = "paused"
)

var reasons = []HoldReason{HeldByLimit, HeldByOrder, HeldByBreaker, HeldByPause}

// HeldKey describes a key whose messages have to wait.
type HeldKey struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Key is the key's name, which is usually the key itself. The empty key is named "~". A key
	// that is longer than 256 bytes or not UTF-8 is named "~" followed by a digest. Every method
	// that takes a key also accepts its name.
	Key    string
	Reason HoldReason
	// Waiting counts the key's messages that are set aside or in a worker's memory. It leaves out
	// those that are parked, NAKed or not yet delivered.
	Waiting int
	// Oldest is when the oldest waiting message was published or replayed, or zero if there is
	// none.
	Oldest time.Time
	// Until is when an open breaker next lets a message through as a probe, or when an ordered
	// key's first message is due. Otherwise it is zero.
	Until time.Time
	// Error is the start of an error that opened the key's breaker. It is empty unless the breaker
	// is open.
	Error string
}

// HeldKeys returns the keys that are paused or that running workers are holding up, those with the
// most waiting messages first. A key appears about a second after it has begun to wait.
//
// Each worker reports at most 1000 keys, in at most 64 KiB: those with the largest backlogs. unlisted
// counts the keys that workers have left out, once for each worker.
func (q *Queue) HeldKeys(ctx context.Context) (keys []HeldKey, unlisted int, err error) {
	store, err := q.refresh(ctx)
	if store == nil || !store.MayHaveShelves() {
		return nil, 0, err
	}
	held := make(heldKeys)
	if unlisted, err = held.read(ctx, store); err != nil {
		return nil, 0, q.readError(err)
	}
	for token, k := range held {
		if k.Reason == "" || k.Waiting == 0 && k.Reason != HeldByPause && k.Reason != HeldByBreaker {
			continue
		}
		if k.Key == "" {
			if k.Key, err = store.LabelOf(ctx, token, k.Reason == HeldByPause, k.sample); err != nil {
				return nil, 0, q.readError(err)
			}
		}
		keys = append(keys, k.HeldKey)
	}
	slices.SortFunc(keys, func(a, b HeldKey) int { return cmp.Or(b.Waiting-a.Waiting, strings.Compare(a.Key, b.Key)) })
	return keys, unlisted, nil
}

// heldKeys joins the pauses, the workers' reports and the shelves, by the token of each key.
type heldKeys map[string]*heldKey

type heldKey struct {
	HeldKey
	// sample is the place of one of the key's messages on a shelf, or zero.
	sample envelope.Place
}

func (h heldKeys) read(ctx context.Context, store *retrystore.Store) (unlisted int, _ error) {
	paused, err := store.PausedKeys(ctx)
	if err != nil {
		return 0, err
	}
	for token := range paused {
		h[token] = &heldKey{HeldKey: HeldKey{Reason: HeldByPause}}
	}
	reports, err := store.Reports(ctx)
	for _, report := range reports {
		unlisted += report.Omitted
		for i := range report.Keys {
			h.addReported(&report.Keys[i])
		}
	}
	if len(h) == 0 || err != nil {
		return unlisted, err
	}
	return unlisted, store.ListShelf(ctx, "*", func(p envelope.Place) {
		if k := h[p.Key]; k != nil {
			k.addWaiting(1, p.Born)
			k.sample = p
		}
	})
}

func (h heldKeys) addReported(r *retrystore.HeldKey) {
	k := h[r.Token]
	if k == nil {
		k = new(heldKey)
		h[r.Token] = k
	}
	k.Key, k.Error = cmp.Or(k.Key, r.Label), cmp.Or(k.Error, r.Error)
	k.addWaiting(r.InHand, r.Oldest)
	// Pauses are taken from the stream and not from reports, because a report may be older than the
	// end of a pause.
	if reason := HoldReason(r.Reason); reason != HeldByPause && slices.Index(reasons, reason) > slices.Index(reasons, k.Reason) {
		if k.Reason, k.Until = reason, (time.Time{}); r.Until != 0 {
			k.Until = time.Unix(0, r.Until)
		}
	}
}

func (k *heldKey) addWaiting(n int, born int64) {
	if oldest := time.Unix(0, born); n > 0 && (k.Waiting == 0 || oldest.Before(k.Oldest)) {
		k.Oldest = oldest
	}
	k.Waiting += n
}
