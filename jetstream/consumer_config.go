package jetstream

import (
	"cmp"
	"fmt"
	"time"
)

// defaultAckWait is the server's default for an AckWait of 0.
const defaultAckWait = 30 * time.Second

// ConsumerConfig describes a consumer. The zero value is a temporary pull consumer
// that delivers the whole stream and expects an ack for each message. Set Durable
// for one that lasts.
type ConsumerConfig struct {
	// Durable names a consumer that stays until it is deleted, with its position and
	// its waiting retries.
	Durable string `json:"durable_name,omitempty"`
	// Name without Durable names a temporary consumer: the server deletes it, waiting
	// retries included, once it has been unused for InactiveThreshold. With neither,
	// the consumer is temporary and gets a random name. With both, they must be equal.
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	// Metadata holds the user's own keys and values. Keys that start with "_nats." are reserved.
	Metadata map[string]string `json:"metadata,omitempty"`

	DeliverPolicy DeliverPolicy `json:"deliver_policy"`
	// OptStartSeq goes with DeliverByStartSeq.
	OptStartSeq uint64 `json:"opt_start_seq,omitempty"`
	// OptStartTime goes with DeliverByStartTime.
	OptStartTime time.Time `json:"opt_start_time,omitzero"`
	// FilterSubject selects the messages to deliver. Set either FilterSubject or FilterSubjects.
	// FilterSubject becomes part of the subject of the create request, so permissions can restrict it.
	FilterSubject  string       `json:"filter_subject,omitempty"`
	FilterSubjects []string     `json:"filter_subjects,omitempty"`
	ReplayPolicy   ReplayPolicy `json:"replay_policy"`
	// HeadersOnly delivers no bodies, and their sizes in a Nats-Msg-Size header.
	HeadersOnly bool `json:"headers_only,omitempty"`

	AckPolicy AckPolicy `json:"ack_policy"`
	// AckWait is how long a delivery may stay unacked before it is repeated. 0 means 30 s.
	AckWait time.Duration `json:"ack_wait,omitempty"`
	// BackOff replaces AckWait with one wait for each delivery. The last entry applies to all further deliveries.
	BackOff []time.Duration `json:"backoff,omitempty"`
	// MaxDeliver is how often a message is delivered before the server gives up on it.
	// 0 and -1 mean no limit.
	MaxDeliver int `json:"max_deliver,omitempty"`
	// MaxAckPending stops new deliveries while so many are unacked, waiting retries
	// included. 0 means 1000, and -1 no limit.
	MaxAckPending int `json:"max_ack_pending,omitempty"`
	// SampleFrequency is the share of acks that are reported as metrics, such as "10%".
	SampleFrequency string `json:"sample_freq,omitempty"`

	// MaxWaiting bounds the pulls that are open at once. 0 means 512.
	MaxWaiting int `json:"max_waiting,omitempty"`
	// MaxRequestBatch bounds the messages that one pull may ask for.
	MaxRequestBatch int `json:"max_batch,omitempty"`
	// MaxRequestExpires bounds the time that one pull may stay open.
	MaxRequestExpires time.Duration `json:"max_expires,omitempty"`
	// MaxRequestMaxBytes bounds the bytes that one pull may ask for.
	MaxRequestMaxBytes int `json:"max_bytes,omitempty"`

	// PriorityGroups are the groups that pulls must name. They go with a
	// PriorityPolicy, and need server 2.11.
	PriorityGroups []string       `json:"priority_groups,omitempty"`
	PriorityPolicy PriorityPolicy `json:"priority_policy,omitempty"`
	// PinnedTTL is how long a pinned client may go without a pull and stay pinned.
	PinnedTTL time.Duration `json:"priority_timeout,omitempty"`

	// DeliverSubject makes a push consumer, which sends its messages there unasked.
	DeliverSubject string `json:"deliver_subject,omitempty"`
	// DeliverGroup is the queue group that shares a push consumer's messages.
	DeliverGroup string `json:"deliver_group,omitempty"`
	// IdleHeartbeat is how often a push consumer sends a heartbeat while it has no messages to send.
	IdleHeartbeat time.Duration `json:"idle_heartbeat,omitempty"`
	// FlowControl makes a push consumer wait for its client. It needs IdleHeartbeat.
	FlowControl bool `json:"flow_control,omitempty"`
	// RateLimit bounds a push consumer, in bits per second.
	RateLimit uint64 `json:"rate_limit_bps,omitempty"`

	// InactiveThreshold is how long the consumer may be unused before the server
	// deletes it. 0 means never for a durable consumer, and 5 s for a temporary one.
	InactiveThreshold time.Duration `json:"inactive_threshold,omitempty"`
	// PauseUntil creates the consumer paused. An update ignores it: see [Consumer.Pause].
	// It needs server 2.11.
	PauseUntil time.Time `json:"pause_until,omitzero"`
	// Replicas of 0 means those of the stream, or one for a temporary consumer of a
	// stream with LimitsPolicy.
	Replicas int `json:"num_replicas,omitempty"`
	// MemoryStorage keeps the consumer's state in memory, whatever the stream's storage.
	MemoryStorage bool `json:"mem_storage,omitempty"`

	// Direct and Sourcing mark the consumers that servers make for mirrors and
	// sources. Applications leave them false.
	Direct   bool `json:"direct,omitempty"`
	Sourcing bool `json:"sourcing,omitempty"`
}

// Lease returns how long the server waits for an ack of a message's given delivery,
// counted from 1, before it delivers the message again. It is 0 for a consumer that
// expects no acks.
func (cfg ConsumerConfig) Lease(delivery uint64) time.Duration {
	switch {
	case cfg.AckPolicy == AckNone || cfg.AckPolicy == AckFlowControl:
		return 0
	case len(cfg.BackOff) > 0:
		return cfg.BackOff[min(max(delivery, 1), uint64(len(cfg.BackOff)))-1]
	}
	return cmp.Or(cfg.AckWait, defaultAckWait)
}

// name returns the consumer's name, or "" if the config gives none.
func (cfg ConsumerConfig) name() string { return cmp.Or(cfg.Durable, cfg.Name) }

// filters returns the consumer's subject filters, or none if it takes every subject.
func (cfg ConsumerConfig) filters() []string {
	if cfg.FilterSubject != "" {
		return []string{cfg.FilterSubject}
	}
	return cfg.FilterSubjects
}

func (cfg ConsumerConfig) check() error {
	switch {
	case cfg.Name != "" && cfg.Name != cfg.name():
		return fmt.Errorf("%w: Name %q and Durable %q differ", ErrInvalidConfig, cfg.Name, cfg.Durable)
	case cfg.FilterSubject != "" && len(cfg.FilterSubjects) > 0:
		return fmt.Errorf("%w: set FilterSubject or FilterSubjects, not both", ErrInvalidConfig)
	}
	return checkFilters(cfg.filters()...)
}

func (cfg ConsumerConfig) features() []feature {
	return []feature{
		{"PauseUntil", server211, !cfg.PauseUntil.IsZero()},
		{"PriorityGroups", server211, len(cfg.PriorityGroups) > 0},
		{"PriorityPolicy", server211, cfg.PriorityPolicy != PriorityNone},
		{"PinnedTTL", server211, cfg.PinnedTTL != 0},
		{"PriorityPrioritized", server212, cfg.PriorityPolicy == PriorityPrioritized},
		{"AckFlowControl", server214, cfg.AckPolicy == AckFlowControl},
		{"Sourcing", server214, cfg.Sourcing},
	}
}
