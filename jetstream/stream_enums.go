package jetstream

import "cmp"

// RetentionPolicy says when a stream removes a message that its limits would let it keep.
type RetentionPolicy string

const (
	// LimitsPolicy keeps messages until a limit removes them. It is the zero value.
	LimitsPolicy RetentionPolicy = ""
	// InterestPolicy keeps a message until every consumer that it matches has acked it.
	InterestPolicy RetentionPolicy = "interest"
	// WorkQueuePolicy keeps a message until its one consumer has acked it.
	WorkQueuePolicy RetentionPolicy = "workqueue"
)

// String returns the server's name for the value.
func (p RetentionPolicy) String() string { return cmp.Or(string(p), "limits") }

// MarshalText returns the server's name for the value.
func (p RetentionPolicy) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads the server's name for a value. It keeps one that it does not know.
func (p *RetentionPolicy) UnmarshalText(text []byte) error { return readEnum(p, text) }

// DiscardPolicy says what a stream does when it is full.
type DiscardPolicy string

const (
	// DiscardOld removes the oldest messages. It is the zero value.
	DiscardOld DiscardPolicy = ""
	// DiscardNew refuses new messages.
	DiscardNew DiscardPolicy = "new"
)

// String returns the server's name for the value.
func (p DiscardPolicy) String() string { return cmp.Or(string(p), "old") }

// MarshalText returns the server's name for the value.
func (p DiscardPolicy) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads the server's name for a value. It keeps one that it does not know.
func (p *DiscardPolicy) UnmarshalText(text []byte) error { return readEnum(p, text) }

// StorageType says where a stream keeps its messages.
type StorageType string

const (
	// FileStorage keeps them on disk. It is the zero value.
	FileStorage StorageType = ""
	// MemoryStorage keeps them in memory, so a single replica loses them in a restart.
	MemoryStorage StorageType = "memory"
)

// String returns the server's name for the value.
func (s StorageType) String() string { return cmp.Or(string(s), "file") }

// MarshalText returns the server's name for the value.
func (s StorageType) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads the server's name for a value. It keeps one that it does not know.
func (s *StorageType) UnmarshalText(text []byte) error { return readEnum(s, text) }

// Compression says how a stream compresses its files.
type Compression string

const (
	// NoCompression is the zero value.
	NoCompression Compression = ""
	// S2Compression trades the server's CPU for disk space.
	S2Compression Compression = "s2"
)

// String returns the server's name for the value.
func (c Compression) String() string { return cmp.Or(string(c), "none") }

// MarshalText returns the server's name for the value.
func (c Compression) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads the server's name for a value. It keeps one that it does not know.
func (c *Compression) UnmarshalText(text []byte) error { return readEnum(c, text) }

// PersistMode says whether a stream writes a message before it acknowledges the publish.
type PersistMode string

const (
	// PersistDefault writes first. It is the zero value.
	PersistDefault PersistMode = ""
	// PersistAsync acknowledges first, so a crash can lose messages. It needs server 2.12.
	PersistAsync PersistMode = "async"
)

// String returns the server's name for the value.
func (p PersistMode) String() string { return cmp.Or(string(p), "default") }

// MarshalText returns the server's name for the value.
func (p PersistMode) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads the server's name for a value. It keeps one that it does not know.
func (p *PersistMode) UnmarshalText(text []byte) error { return readEnum(p, text) }
