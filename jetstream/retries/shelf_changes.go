package retries

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
)

// shelfChanges collects the shelved messages that were cancelled or brought forward. Their owners
// need a notice, or they would go on waiting for the old due time. The zero value is ready to use,
// and it is safe for concurrent use.
type shelfChanges struct {
	mu      sync.Mutex
	store   *retrystore.Store
	changed []uint64
}

// add ignores a retry that is on no shelf.
func (n *shelfChanges) add(r scanned) {
	if r.Holder == retrystore.OnShelf {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.store, n.changed = r.store, append(n.changed, r.Origin.Sequence)
	}
}

// send stores notices for the collected messages, unless there are fewer than least.
func (n *shelfChanges) send(ctx context.Context, least int) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.changed) < least {
		return nil
	}
	for some := range slices.Chunk(n.changed, retrystore.MaxNoticed) {
		if err := n.store.Notify(ctx, &retrystore.Notice{Changed: some}); err != nil {
			return fmt.Errorf("retries: the workers could not be told that %d retries have changed, and may wait for the old due times until they restart: %w", len(n.changed), err)
		}
	}
	n.changed = n.changed[:0]
	return nil
}
