package jetstream

import "time"

// StreamInfo is a stream's config and state at one moment.
type StreamInfo struct {
	Config  StreamConfig `json:"config"`
	State   StreamState  `json:"state"`
	Created time.Time    `json:"created"`
	Domain  string       `json:"domain,omitempty"`
	Cluster *ClusterInfo `json:"cluster,omitempty"`
	Mirror  *SourceInfo  `json:"mirror,omitempty"`
	Sources []SourceInfo `json:"sources,omitempty"`
	// Alternates are the stream and its mirrors, the nearest first.
	Alternates []StreamAlternate `json:"alternates,omitempty"`
	// Timestamp is when the server gathered the info, by its own clock.
	Timestamp time.Time `json:"ts"`
}

// StreamState says what a stream holds.
type StreamState struct {
	Msgs        uint64    `json:"messages"`
	Bytes       uint64    `json:"bytes"`
	FirstSeq    uint64    `json:"first_seq"`
	FirstTime   time.Time `json:"first_ts"`
	LastSeq     uint64    `json:"last_seq"`
	LastTime    time.Time `json:"last_ts"`
	Consumers   int       `json:"consumer_count"`
	NumSubjects uint64    `json:"num_subjects,omitempty"`
	// Subjects counts the messages of each subject that [StreamInfoOptions] asked for.
	Subjects map[string]uint64 `json:"subjects,omitempty"`
	// NumDeleted counts the gaps between FirstSeq and LastSeq.
	NumDeleted uint64 `json:"num_deleted,omitempty"`
	// Deleted lists those gaps, if [StreamInfoOptions] asked for them.
	Deleted []uint64 `json:"deleted,omitempty"`
	// Lost is what the server could not recover from its files.
	Lost *LostData `json:"lost,omitempty"`
}

// LostData describes the messages that a stream lost to damaged files.
type LostData struct {
	Sequences []uint64 `json:"msgs"`
	Bytes     uint64   `json:"bytes"`
}

// SourceInfo says how far a stream has copied its mirror or one of its sources.
type SourceInfo struct {
	Name              string             `json:"name"`
	External          *ExternalStream    `json:"external,omitempty"`
	FilterSubject     string             `json:"filter_subject,omitempty"`
	SubjectTransforms []SubjectTransform `json:"subject_transforms,omitempty"`
	// Lag counts the messages that are still to be copied.
	Lag uint64 `json:"lag"`
	// Active is the time since the origin was last heard from, or negative if it never was.
	Active time.Duration `json:"active"`
	Error  *APIError     `json:"error,omitempty"`
}

// StreamAlternate is a stream that holds the same messages as another.
type StreamAlternate struct {
	Name    string `json:"name"`
	Domain  string `json:"domain,omitempty"`
	Cluster string `json:"cluster"`
}

// ClusterInfo names the servers that hold a stream or a consumer.
type ClusterInfo struct {
	Name      string `json:"name,omitempty"`
	RaftGroup string `json:"raft_group,omitempty"`
	// Leader is empty during an election.
	Leader      string    `json:"leader,omitempty"`
	LeaderSince time.Time `json:"leader_since,omitzero"`
	// Replicas leaves out the leader.
	Replicas []PeerInfo `json:"replicas,omitempty"`
}

// PeerInfo is the state of one replica, as its leader sees it.
type PeerInfo struct {
	Name string `json:"name"`
	// Current reports that the replica has caught up.
	Current bool `json:"current"`
	Offline bool `json:"offline,omitempty"`
	// Active is the time since the replica was last heard from.
	Active time.Duration `json:"active"`
	// Lag counts the operations that it is behind.
	Lag uint64 `json:"lag,omitempty"`
}

// ConsumerInfo is a consumer's config and state at one moment.
type ConsumerInfo struct {
	Stream  string         `json:"stream_name"`
	Name    string         `json:"name"`
	Config  ConsumerConfig `json:"config"`
	Created time.Time      `json:"created"`
	// Delivered is the furthest that the consumer has delivered.
	Delivered SequenceInfo `json:"delivered"`
	// AckFloor is the point up to which every message is acked.
	AckFloor SequenceInfo `json:"ack_floor"`
	// NumPending is a running count of the messages not yet delivered. It can drift:
	// see [Consumer.Recount].
	NumPending uint64 `json:"num_pending"`
	// NumAckPending counts the messages in flight and the waiting retries.
	NumAckPending int `json:"num_ack_pending"`
	// NumRedelivered counts the unacked messages that were delivered more than once.
	NumRedelivered int `json:"num_redelivered"`
	// NumWaiting counts the open pulls.
	NumWaiting int `json:"num_waiting"`
	// PushBound reports that a push consumer has a subscriber.
	PushBound      bool                 `json:"push_bound,omitempty"`
	Paused         bool                 `json:"paused,omitempty"`
	PauseRemaining time.Duration        `json:"pause_remaining,omitempty"`
	PriorityGroups []PriorityGroupState `json:"priority_groups,omitempty"`
	Cluster        *ClusterInfo         `json:"cluster,omitempty"`
	// Timestamp is when the server gathered the info, by its own clock.
	Timestamp time.Time `json:"ts"`
}

// SequenceInfo is a consumer's position, in its own deliveries and in its stream.
type SequenceInfo struct {
	Consumer uint64 `json:"consumer_seq"`
	Stream   uint64 `json:"stream_seq"`
	// LastActive is when the position last moved. A restart forgets it.
	LastActive time.Time `json:"last_active,omitzero"`
}

// PriorityGroupState says which client of a priority group is pinned, if any.
type PriorityGroupState struct {
	Group          string    `json:"group"`
	PinnedClientID string    `json:"pinned_client_id,omitempty"`
	PinnedSince    time.Time `json:"pinned_ts,omitzero"`
}
