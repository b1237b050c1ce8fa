package recordstream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

const (
	// A Headroom keeps 1/headroomShare of the account's limit free. Between two reads of the
	// account's usage it spends at most 1/spendShare of the remaining room, because other writers
	// spend too, and a cluster reports its usage late.
	headroomShare, spendShare = 8, 4
	// These bound the time between two reads of the account's usage.
	minReadInterval, maxReadInterval = 500 * time.Millisecond, 10 * time.Second
)

// ErrAccountFull reports a write that would leave too little of the account's storage. Nothing was stored.
var ErrAccountFull = errors.New("reprise: the account's storage is nearly full, or is filling too quickly")

// accountRoom is an account's limits and usage for one storage type, in bytes of a single replica.
// A limit of 0 or less means no limit.
type accountRoom struct{ limit, perStream, used, reserved int64 }

func roomOf(account *jetstream.AccountInfo, cfg *jetstream.StreamConfig) accountRoom {
	replicas := int64(max(cfg.Replicas, 1))
	usage, tiered := account.Tiers[fmt.Sprint("R", replicas)]
	if !tiered {
		usage = account.AccountUsage
	}
	room := accountRoom{usage.Limits.MaxStorage, usage.Limits.StorageMaxStreamBytes, int64(usage.Storage), int64(usage.ReservedStorage)}
	if cfg.Storage == jetstream.MemoryStorage {
		room = accountRoom{usage.Limits.MaxMemory, usage.Limits.MemoryMaxStreamBytes, int64(usage.Memory), int64(usage.ReservedMemory)}
	}
	if room.used /= replicas; !tiered { // A tier's limits allow for its replicas.
		room.limit, room.reserved = room.limit/replicas, room.reserved/replicas
	}
	return room
}

// Headroom stops a stream's writers before they fill the account's storage, since workers could
// then no longer write the leases on shelves and shared limits. The zero value is ready to use, and
// it is safe for concurrent use.
type Headroom struct {
	mu        sync.Mutex
	readAt    time.Time
	allowance int64
}

// Spend counts a write of the given size, or fails with [ErrAccountFull]. It allows
// everything if the account's info cannot be read.
func (h *Headroom) Spend(ctx context.Context, s *Stream, size int) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	cost := int64(size)
	if since := time.Since(h.readAt); since >= maxReadInterval || since >= minReadInterval && cost > h.allowance {
		h.read(ctx, s)
	}
	if cost > h.allowance {
		return ErrAccountFull
	}
	h.allowance -= cost
	return nil
}

func (h *Headroom) read(ctx context.Context, s *Stream) {
	const timeout = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	account, err := s.Client().AccountInfo(ctx)
	if h.readAt, h.allowance = time.Now(), math.MaxInt64; startup.IsForbidden(err) {
		h.readAt = h.readAt.AddDate(100, 0, 0) // Never ask again: each refusal is logged as an error.
	} else if err == nil {
		if room := roomOf(account, &s.CachedInfo().Config); room.limit > 0 {
			h.allowance = (room.limit - room.limit/headroomShare - room.used) / spendShare
		}
	}
}
