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

// Reason says why a key is held up.
type Reason string

// The reasons. Where several hold, the later one in this list is given.
const (
	// HeldByLimit is a key at its concurrency or its rate.
	HeldByLimit Reason = retrystore.HeldByLimit
	// HeldByOrder is an ordered key whose first message runs, or waits for its time.
	HeldByOrder Reason = retrystore.HeldByOrder
	// HeldByBreaker is a key whose breaker is open.
	HeldByBreaker Reason = retrystore.HeldByBreaker
	// HeldByPause is a key that [Queue.PauseKey] has paused.
	HeldByPause Reason = retrystore.HeldByPause
)

var reasons = []Reason{HeldByLimit, HeldByOrder, HeldByBreaker, HeldByPause}

// HeldKey is a key whose messages wait.
type HeldKey struct {
	// Key is the key itself, or "~" for the empty one. For one that is longer than 256 bytes or not
	// UTF-8, it is "~" and a digest. Every method that takes a key takes this name too.
	Key    string
	Reason Reason
	// Waiting counts its messages that are set aside or in a worker's memory. Those that are
	// parked, NAKed or not yet delivered are not among them.
	Waiting int
	// Oldest is when the oldest of those was published or replayed, or zero if there is none.
	Oldest time.Time
	// Until is the time of the breaker's next probe, or at which an ordered key's first message is due, or else zero.
	Until time.Time
	// Error is empty unless its breaker is open. It is then the start of an error that has opened it.
	Error string
}

// HeldKeys returns the keys that are paused, and those that running workers hold up, most messages
// first. A key shows up about a second after it has begun to wait. A worker tells of some hundreds at
// most, those with the largest backlogs. unlisted counts the others, once for each worker.
func (q *Queue) HeldKeys(ctx context.Context) (keys []HeldKey, unlisted int, _ error) {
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
	// sample is the place of one of its messages on a shelf, or zero.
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
	// A pause is known from the stream, since a report may be from before its end.
	if reason := Reason(r.Reason); reason != HeldByPause && slices.Index(reasons, reason) > slices.Index(reasons, k.Reason) {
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
