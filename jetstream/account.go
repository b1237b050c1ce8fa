package jetstream

import "context"

// AccountInfo says what an account uses of JetStream, and what it may use.
type AccountInfo struct {
	// AccountUsage is the total over all tiers. If the account has Tiers, its limits are in those.
	AccountUsage
	Domain string   `json:"domain,omitempty"`
	API    APIStats `json:"api"`
	// Tiers holds usage and limits by number of replicas, under keys such as "R3".
	Tiers map[string]AccountUsage `json:"tiers,omitempty"`
}

// AccountUsage is the use of JetStream by an account or one of its tiers. Sizes are in bytes.
type AccountUsage struct {
	Memory          uint64        `json:"memory"`
	Storage         uint64        `json:"storage"`
	ReservedMemory  uint64        `json:"reserved_memory"`
	ReservedStorage uint64        `json:"reserved_storage"`
	Streams         int           `json:"streams"`
	Consumers       int           `json:"consumers"`
	Limits          AccountLimits `json:"limits"`
}

// AccountLimits bounds an [AccountUsage]. -1 means no limit.
type AccountLimits struct {
	MaxMemory             int64 `json:"max_memory"`
	MaxStorage            int64 `json:"max_storage"`
	MaxStreams            int   `json:"max_streams"`
	MaxConsumers          int   `json:"max_consumers"`
	MaxAckPending         int   `json:"max_ack_pending"`
	MemoryMaxStreamBytes  int64 `json:"memory_max_stream_bytes"`
	StorageMaxStreamBytes int64 `json:"storage_max_stream_bytes"`
	// MaxBytesRequired reports that every stream must set MaxBytes.
	MaxBytesRequired bool `json:"max_bytes_required"`
}

// APIStats counts an account's requests to the JetStream API.
type APIStats struct {
	// Level grows with the server's features: 0 in 2.10, 1 in 2.11, 2 from 2.12, 4 from 2.14.
	Level    int    `json:"level"`
	Total    uint64 `json:"total"`
	Errors   uint64 `json:"errors"`
	Inflight uint64 `json:"inflight,omitempty"`
}

// AccountInfo returns the account's usage and limits. It fails with [ErrNotEnabled]
// if the account has no JetStream.
func (c *Client) AccountInfo(ctx context.Context) (*AccountInfo, error) {
	return callFor[AccountInfo](ctx, c, "INFO", nil)
}
