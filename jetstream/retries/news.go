package retries

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
)

// shelfNews gathers the messages on shelves whose owners must hear not to wait for their time.
// The zero value is ready. It is safe for many goroutines.
type shelfNews struct {
	mu      sync.Mutex
	store   *retrystore.Store
	changed []uint64
}

// add ignores a retry that is on no shelf.
func (n *shelfNews) add(r found) {
	if r.Holder == retrystore.OnShelf {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.store, n.changed = r.store, append(n.changed, r.Origin.Sequence)
	}
}

// send does nothing if it has fewer than least.
func (n *shelfNews) send(ctx context.Context, least int) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.changed) < least {
		return nil
	}
	for some := range slices.Chunk(n.changed, retrystore.MaxNoticed) {
		if err := n.store.Notify(ctx, &retrystore.Notice{Changed: some}); err != nil {
			return fmt.Errorf("retries: the workers could not be told of %d retries, for whose former time they may wait until a restart: %w", len(n.changed), err)
		}
	}
	n.changed = n.changed[:0]
	return nil
}
