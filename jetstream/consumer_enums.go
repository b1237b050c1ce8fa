package jetstream

import "cmp"

// DeliverPolicy says where in its stream a consumer starts.
type DeliverPolicy string

const (
	// DeliverAll starts at the first message. It is the zero value.
	DeliverAll DeliverPolicy = ""
	// DeliverLast starts at the last message.
	DeliverLast DeliverPolicy = "last"
	// DeliverNew starts after the last message.
	DeliverNew DeliverPolicy = "new"
	// DeliverByStartSeq starts at OptStartSeq.
	DeliverByStartSeq DeliverPolicy = "by_start_sequence"
	// DeliverByStartTime starts at OptStartTime.
	DeliverByStartTime DeliverPolicy = "by_start_time"
	// DeliverLastPerSubject starts with the last message of each subject.
	DeliverLastPerSubject DeliverPolicy = "last_per_subject"
)

// String returns the server's name for the value.
func (p DeliverPolicy) String() string { return cmp.Or(string(p), "all") }

// MarshalText returns the server's name for the value.
func (p DeliverPolicy) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads the server's name for a value. It keeps one that it does not know.
func (p *DeliverPolicy) UnmarshalText(text []byte) error { return readEnum(p, text) }

// AckPolicy says which acks a consumer expects.
type AckPolicy string

const (
	// AckExplicit expects an ack for each message. It is the zero value.
	AckExplicit AckPolicy = ""
	// AckAll takes an ack for all earlier messages too, waiting retries included.
	AckAll AckPolicy = "all"
	// AckNone expects no acks, and delivers nothing twice.
	AckNone AckPolicy = "none"
	// AckFlowControl serves the mirrors and sources of other streams. It needs server 2.14.
	AckFlowControl AckPolicy = "flow_control"
)

// String returns the server's name for the value.
func (p AckPolicy) String() string { return cmp.Or(string(p), "explicit") }

// MarshalText returns the server's name for the value.
func (p AckPolicy) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads the server's name for a value. It keeps one that it does not know.
func (p *AckPolicy) UnmarshalText(text []byte) error { return readEnum(p, text) }

// ReplayPolicy says how fast a consumer delivers stored messages.
type ReplayPolicy string

const (
	// ReplayInstant delivers as fast as the client takes them. It is the zero value.
	ReplayInstant ReplayPolicy = ""
	// ReplayOriginal keeps the gaps with which they were published.
	ReplayOriginal ReplayPolicy = "original"
)

// String returns the server's name for the value.
func (p ReplayPolicy) String() string { return cmp.Or(string(p), "instant") }

// MarshalText returns the server's name for the value.
func (p ReplayPolicy) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads the server's name for a value. It keeps one that it does not know.
func (p *ReplayPolicy) UnmarshalText(text []byte) error { return readEnum(p, text) }

// PriorityPolicy says how a consumer chooses among the clients that pull from it.
type PriorityPolicy string

const (
	// PriorityNone serves pulls in turn. It is the zero value.
	PriorityNone PriorityPolicy = ""
	// PriorityOverflow serves a pull only while the consumer's backlog reaches the pull's threshold;
	// see [Priority].
	PriorityOverflow PriorityPolicy = "overflow"
	// PriorityPinnedClient serves one client until it stops pulling or is unpinned.
	PriorityPinnedClient PriorityPolicy = "pinned_client"
	// PriorityPrioritized serves the pulls with the lowest priority number first. It needs server 2.12.
	PriorityPrioritized PriorityPolicy = "prioritized"
)

// String returns the server's name for the value.
func (p PriorityPolicy) String() string { return cmp.Or(string(p), "none") }

// MarshalText returns the server's name for the value.
func (p PriorityPolicy) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads the server's name for a value. It keeps one that it does not know.
func (p *PriorityPolicy) UnmarshalText(text []byte) error { return readEnum(p, text) }
