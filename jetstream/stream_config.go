package jetstream

import (
	"time"

	"github.com/reprise-go/reprise/internal/wire"
)

// StreamConfig describes a stream. Only Name is required: the rest defaults to one
// replica on disk without limits. The server reports a limit that is not set as -1.
type StreamConfig struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Subjects are the filters whose messages the stream stores. None means the
	// stream's name, unless it has a Mirror or Sources.
	Subjects []string `json:"subjects,omitempty"`
	// Metadata holds the user's own keys and values. Keys that start with "_nats." are reserved.
	Metadata map[string]string `json:"metadata,omitempty"`

	Retention RetentionPolicy `json:"retention"`
	// MaxConsumers of 0 or -1 leaves the limit to the account or the server. The server's limit in 2.15
	// is 1000.
	MaxConsumers      int   `json:"max_consumers"`
	MaxMsgs           int64 `json:"max_msgs"`
	MaxMsgsPerSubject int64 `json:"max_msgs_per_subject"`
	MaxBytes          int64 `json:"max_bytes"`
	// MaxAge removes older messages, even one that waits for a retry.
	MaxAge time.Duration `json:"max_age"`
	// MaxMsgSize bounds a message's headers and body together.
	MaxMsgSize int32         `json:"max_msg_size,omitempty"`
	Discard    DiscardPolicy `json:"discard"`
	// DiscardNewPerSubject applies DiscardNew to MaxMsgsPerSubject too.
	DiscardNewPerSubject bool `json:"discard_new_per_subject,omitempty"`
	// ConsumerLimits are the defaults and the limits of the stream's consumers.
	ConsumerLimits ConsumerLimits `json:"consumer_limits,omitzero"`

	Storage     StorageType `json:"storage"`
	Compression Compression `json:"compression"`
	PersistMode PersistMode `json:"persist_mode,omitempty"`
	Replicas    int         `json:"num_replicas"`
	Placement   *Placement  `json:"placement,omitempty"`

	// NoAck stops the stream from acknowledging publishes.
	NoAck bool `json:"no_ack,omitempty"`
	// Duplicates is how long a message id is remembered. 0 means two minutes, or
	// MaxAge if that is shorter.
	Duplicates time.Duration `json:"duplicate_window,omitempty"`
	// FirstSeq is the sequence of the first message of a new stream.
	FirstSeq uint64 `json:"first_seq,omitempty"`

	// Mirror makes the stream a copy of another, with the same sequences.
	Mirror *StreamSource `json:"mirror,omitempty"`
	// Sources are streams whose messages are copied into this one.
	Sources []StreamSource `json:"sources,omitempty"`
	// SubjectTransform renames messages before they are stored.
	SubjectTransform *SubjectTransform `json:"subject_transform,omitempty"`
	// Republish publishes messages again once they are stored.
	Republish *Republish `json:"republish,omitempty"`

	// AllowDirect lets every replica answer gets, which is faster but can be stale.
	AllowDirect bool `json:"allow_direct"`
	// MirrorDirect lets a mirror answer the direct gets of its origin.
	MirrorDirect bool `json:"mirror_direct"`

	// Sealed forbids every further change. Only an update can set it, and nothing unsets it.
	Sealed bool `json:"sealed"`
	// DenyDelete forbids deleting single messages. Once set, it cannot be unset.
	DenyDelete bool `json:"deny_delete"`
	// DenyPurge forbids purging. Once set, it cannot be unset.
	DenyPurge bool `json:"deny_purge"`
	// AllowRollup lets a message with a Nats-Rollup header replace those before it.
	AllowRollup bool `json:"allow_rollup_hdrs"`

	// AllowMsgTTL lets each message have its own lifetime. It needs server 2.11.
	AllowMsgTTL bool `json:"allow_msg_ttl,omitempty"`
	// SubjectDeleteMarkerTTL leaves a marker of this lifetime when the last message of
	// a subject expires. It needs server 2.11.
	SubjectDeleteMarkerTTL time.Duration `json:"subject_delete_marker_ttl,omitempty"`
	// AllowMsgCounter makes each subject a counter. It needs server 2.12.
	AllowMsgCounter bool `json:"allow_msg_counter,omitempty"`
	// AllowAtomicPublish accepts batches that are stored whole or not at all. It needs server 2.12.
	AllowAtomicPublish bool `json:"allow_atomic,omitempty"`
	// AllowMsgSchedules accepts messages with a [Schedule]. Once set, it cannot be unset. It needs
	// server 2.12.
	AllowMsgSchedules bool `json:"allow_msg_schedules,omitempty"`
	// AllowBatchPublish accepts fast batches with flow control. It needs server 2.14.
	AllowBatchPublish bool `json:"allow_batched,omitempty"`
}

// ConsumerLimits bounds the fields of the same names in a [ConsumerConfig].
type ConsumerLimits struct {
	InactiveThreshold time.Duration `json:"inactive_threshold,omitempty"`
	MaxAckPending     int           `json:"max_ack_pending,omitempty"`
}

// Placement restricts the servers that hold a stream.
type Placement struct {
	Cluster string `json:"cluster,omitempty"`
	// Tags are the tags that a server must all have to hold the stream.
	Tags []string `json:"tags,omitempty"`
	// Preferred names the server that should lead. Servers up to 2.15 refuse it in a stream's config.
	Preferred string `json:"preferred,omitempty"`
}

// StreamSource names a stream to copy from, and the part of it to copy.
type StreamSource struct {
	Name          string    `json:"name"`
	OptStartSeq   uint64    `json:"opt_start_seq,omitempty"`
	OptStartTime  time.Time `json:"opt_start_time,omitzero"`
	FilterSubject string    `json:"filter_subject,omitempty"`
	// SubjectTransforms select and rename messages. They cannot be set together with FilterSubject.
	SubjectTransforms []SubjectTransform `json:"subject_transforms,omitempty"`
	// External locates a stream of another account or domain.
	External *ExternalStream `json:"external,omitempty"`
	// Consumer names an existing consumer to copy through. It needs server 2.14.
	Consumer *SourceConsumer `json:"consumer,omitempty"`
}

// ExternalStream locates a stream of another account or domain.
type ExternalStream struct {
	// APIPrefix is where its API answers: "$JS.hub.API" for the domain "hub".
	APIPrefix string `json:"api"`
	// DeliverPrefix starts the subjects on which its messages cross accounts.
	DeliverPrefix string `json:"deliver"`
}

// SourceConsumer is a durable push consumer, with AckFlowControl, that feeds a mirror or a source.
type SourceConsumer struct {
	Name           string `json:"name,omitempty"`
	DeliverSubject string `json:"deliver_subject,omitempty"`
}

// SubjectTransform maps the subjects that match Source to Destination.
type SubjectTransform struct {
	Source      string `json:"src"`
	Destination string `json:"dest"`
}

// Republish publishes the stored messages that match Source on Destination.
type Republish struct {
	Source      string `json:"src,omitempty"`
	Destination string `json:"dest"`
	HeadersOnly bool   `json:"headers_only,omitempty"`
}

func (cfg *StreamConfig) check() error {
	if err := wire.CheckName("stream", cfg.Name); err != nil {
		return err
	}
	return checkFilters(cfg.Subjects...)
}

func (cfg *StreamConfig) features() []feature {
	throughConsumer := cfg.Mirror != nil && cfg.Mirror.Consumer != nil
	for _, source := range cfg.Sources {
		throughConsumer = throughConsumer || source.Consumer != nil
	}
	return []feature{
		{"AllowMsgTTL", server211, cfg.AllowMsgTTL},
		{"SubjectDeleteMarkerTTL", server211, cfg.SubjectDeleteMarkerTTL != 0},
		{"Placement.Preferred", server211, cfg.Placement != nil && cfg.Placement.Preferred != ""},
		{"AllowMsgCounter", server212, cfg.AllowMsgCounter},
		{"AllowAtomicPublish", server212, cfg.AllowAtomicPublish},
		{"AllowMsgSchedules", server212, cfg.AllowMsgSchedules},
		{"PersistMode", server212, cfg.PersistMode != PersistDefault},
		{"AllowBatchPublish", server214, cfg.AllowBatchPublish},
		{"StreamSource.Consumer", server214, throughConsumer},
	}
}
