package jetstream

import (
	"errors"

	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/pull"
	"github.com/reprise-go/reprise/internal/receive"
)

// Errors of an ack. Nothing was sent.
var (
	// ErrNoAckSubject reports an ack of a message that has no reply subject, and so
	// was not delivered by a consumer.
	ErrNoAckSubject = acking.ErrNoAckSubject
	// ErrAckNone reports a NAK on a consumer that takes no acks, and never redelivers.
	ErrAckNone = acking.ErrAckNone
)

// Errors of receiving.
var (
	// ErrPushConsumer reports a pull from a push consumer. See [Consumer.Subscribe].
	ErrPushConsumer = pull.ErrPushConsumer
	// ErrPullConsumer reports [Consumer.Subscribe] on a consumer without a DeliverSubject.
	ErrPullConsumer = errors.New("jetstream: a pull consumer cannot be subscribed to")
	// ErrAlreadySubscribed reports a second subscriber to a push consumer that has no DeliverGroup, so
	// that each subscriber gets every message. No call returns it: it comes in a [reprise.Event].
	ErrAlreadySubscribed = receive.ErrAlreadySubscribed
	// ErrPullRejected reports a pull that the server refuses, with the server's reason.
	ErrPullRejected = pull.ErrRejected
	// ErrExceedsMaxBytes reports that the next message is too large for a pull of MaxBytes.
	ErrExceedsMaxBytes = pull.ErrExceedsMaxBytes
	// ErrMaxWaiting reports a consumer that has as many pulls open as it allows.
	ErrMaxWaiting = pull.ErrMaxWaiting
	// ErrNoLeader reports that no server serves the consumer just now.
	ErrNoLeader = pull.ErrNoLeader
	// ErrNoHeartbeat reports that neither messages nor heartbeats come from the consumer.
	ErrNoHeartbeat = pull.ErrNoHeartbeat
	// ErrReceiverClosed reports a [Receiver], an [OrderedConsumer] or a watcher that was closed or drained.
	ErrReceiverClosed = receive.ErrClosed
)

// ErrNoStreamResponse reports a publish that no stream answered: either no stream has the subject, or
// the stream has no leader. The message was not stored.
var ErrNoStreamResponse = errors.New("jetstream: no stream answers")

// ErrCommitUnknown reports an atomic batch whose commit was sent and not confirmed. The stream holds
// either all messages of the batch or none. The exception is a stream with one replica that ran out of
// storage during the commit, which keeps the first messages.
var ErrCommitUnknown = errors.New("jetstream: the atomic batch may or may not be stored")

// Errors of cancelling a schedule.
var (
	// ErrScheduleNotFound reports a subject that holds no schedule: it never had one, or the schedule
	// has fired or was removed. Nothing was changed.
	ErrScheduleNotFound = errors.New("jetstream: no such schedule")
	// ErrScheduleDue reports that a one-time schedule was removed when it was already due. The server
	// may have published its copy all the same.
	ErrScheduleDue = errors.New("jetstream: the schedule is removed, but was due and may have fired")
)
