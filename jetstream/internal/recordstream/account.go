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
	// A Headroom leaves a headroomShare of the account's limit free. Between two reads of the account it
	// spends a spendShare of the room above that, since other writers do too, and a cluster's count lags.
	headroomShare, spendShare = 8, 4
	// The account is read no more often than once in readAgain, and at least once in readAnyway.
	readAgain, readAnyway = 500 * time.Millisecond, 10 * time.Second
)

// ErrAccountFull reports a write that would leave too little of the account's storage. Nothing was stored.
var ErrAccountFull = errors.New("reprise: the account's storage is nearly full, or is filling too quickly")

// accountRoom is an account's storage of one kind, in bytes of a stream with the given config. A limit of 0 or less is none.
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

// Headroom keeps a stream's writers from filling the account, where no lease could be written
// any more. The zero value is ready. It is safe for many goroutines.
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
	if since := time.Since(h.readAt); since >= readAnyway || since >= readAgain && cost > h.allowance {
		h.read(ctx, s)
	}
	if cost > h.allowance {
		return ErrAccountFull
	}
	h.allowance -= cost
	return nil
}

func (h *Headroom) read(ctx context.Context, s *Stream) {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	account, err := s.Client().AccountInfo(ctx)
	if h.readAt, h.allowance = time.Now(), math.MaxInt64; startup.IsForbidden(err) {
		h.readAt = h.readAt.AddDate(100, 0, 0) // Each refusal is an error in the connection's log.
	} else if err == nil {
		if room := roomOf(account, &s.CachedInfo().Config); room.limit > 0 {
			h.allowance = (room.limit - room.limit/headroomShare - room.used) / spendShare
		}
	}
}
