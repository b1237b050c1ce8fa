package jetstream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/reprise-go/reprise"
)

// A stream with one replica checks the account's storage limit for each message as it commits a batch.
// If the limit is reached midway, the stream keeps the messages that fitted. So the client estimates
// the account's free storage, and does not send a batch that would cross the limit.

const (
	// limitCacheTime is how long the free storage of an account with a limit is cached. It is also the
	// timeout for reading it.
	limitCacheTime = time.Second
	// noLimitCacheTime is how long the result is cached if the account has no limit, or does not answer.
	noLimitCacheTime = time.Minute
	// storedOverhead is what a file store adds to a message, and more than a memory store does.
	storedOverhead = 34

	noLimit = math.MaxInt64
)

// storageEstimate is the storage that the account has left for the batches of one handle.
type storageEstimate struct {
	mu      sync.Mutex
	expires time.Time
	// left is the free storage at the last reading, less the batches since. open is the size of the
	// batches that are still in flight.
	left, open int64
}

// reserve takes room for a batch until release is called. It allows everything if the account's info cannot be read.
func (r *storageEstimate) reserve(ctx context.Context, c *Client, storage StorageType, size int64) (release func(), _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().After(r.expires) || size > r.left/2 {
		r.read(ctx, c, storage)
	}
	if size > r.left {
		return nil, fmt.Errorf("%w: the batch needs %d bytes, and the account has %d left", ErrInsufficientResources, size, max(r.left, 0))
	}
	r.left, r.open = r.left-size, r.open+size
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.open -= size
	}, nil
}

func (r *storageEstimate) read(ctx context.Context, c *Client, storage StorageType) {
	asking, cancel := context.WithTimeout(forPreparation(ctx), limitCacheTime)
	defer cancel()
	account, err := c.AccountInfo(asking)
	free, life := int64(noLimit), noLimitCacheTime
	switch {
	case errors.Is(err, reprise.ErrPermission): // Each refusal is an error in the connection's log.
		life = math.MaxInt64
	case err == nil:
		if free = account.freeForOneReplica(storage); free != noLimit {
			life = limitCacheTime
		}
	case ctx.Err() != nil || errors.Is(err, reprise.ErrDisconnected):
		life = 0
	}
	r.left, r.expires = free-r.open, time.Now().Add(life)
}

// freeForOneReplica returns how many more bytes the account may store in streams of one replica, or noLimit.
func (a *AccountInfo) freeForOneReplica(storage StorageType) int64 {
	usage, tiered := a.Tiers["R1"]
	if !tiered {
		usage = a.AccountUsage
	}
	limit, used := usage.Limits.MaxStorage, usage.Storage
	if storage == MemoryStorage {
		limit, used = usage.Limits.MaxMemory, usage.Memory
	}
	if limit < 0 {
		return noLimit
	}
	return limit - int64(used)
}
