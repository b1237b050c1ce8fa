package jetstream

import (
	"errors"
	"fmt"

	"github.com/reprise-go/reprise"
)

// APIError is a refusal by the server. With [errors.Is] it matches any APIError of
// the same ErrCode, the named errors of this package among them.
type APIError struct {
	// Code is the broad class of the error, as in HTTP.
	Code int `json:"code"`
	// ErrCode identifies the error. The server's errors.json lists them all.
	ErrCode     int    `json:"err_code"`
	Description string `json:"description"`
}

// Error returns the server's description and the error code.
func (e *APIError) Error() string {
	return fmt.Sprintf("jetstream: %s (error %d)", e.Description, e.ErrCode)
}

// Is reports whether target is an APIError with the same ErrCode. Servers use several codes for some
// conditions, and each of those also matches this package's error for the condition.
func (e *APIError) Is(target error) bool {
	other, ok := target.(*APIError)
	return ok && other != nil && (other.ErrCode == e.ErrCode || other.ErrCode == e.namedCode())
}

// namedCode returns the ErrCode of this package's error for e's condition, for which servers may use
// several codes.
func (e *APIError) namedCode() int {
	switch e.ErrCode {
	case 0: // A 2.10 leader that cannot replicate a message gives no code.
		if e.Code == 503 {
			return codeUnavailable
		}
	case 10163:
		return codeUnavailable
	case 10210: // Too many atomic batches are open.
		return codeTooManyRequests
	case 10097:
		return codeMsgTooLarge
	case 10077: // Any failure to store; only the text tells why.
		if e.Description == "message too large" || e.Description == "message to large" { // The latter in 2.10.
			return codeMsgTooLarge
		}
	case 10039:
		return codeNotEnabled
	case 10194:
		return codeStreamOffline
	case 10195:
		return codeConsumerOffline
	case 10149:
		return codeConsumerNotFound
	case 10013, 10105:
		return codeConsumerExists
	case 10164:
		return codeWrongLastSeq
	case 10002, 10028, 10047:
		return codeInsufficientResources
	case 10043:
		return codeMsgNotFound
	case 10057: // Any failed delete; only the text tells why.
		if e.Description == "no message found" || e.Description == "stream store EOF" {
			return codeMsgNotFound
		}
	}
	return e.ErrCode
}

const (
	codeUnavailable           = 10008
	codeConsumerNotFound      = 10014
	codeInsufficientResources = 10023
	codeMsgNotFound           = 10037
	codeMsgTooLarge           = 10054
	codeWrongLastSeq          = 10071
	codeNotEnabled            = 10076
	codeStreamOffline         = 10118
	codeConsumerOffline       = 10119
	codeConsumerExists        = 10148
	codeTooManyRequests       = 10167
)

// Refusals by the server that programs branch on. Each is an [*APIError].
var (
	// ErrNotEnabled reports that the server or the account has no JetStream, or that
	// nothing answers under the client's domain or prefix.
	ErrNotEnabled = newAPIError(503, codeNotEnabled, "JetStream is not enabled")
	// ErrUnavailable reports that JetStream has no leader at present. Try again.
	ErrUnavailable = newAPIError(503, codeUnavailable, "JetStream is temporarily unavailable")
	// ErrTooManyRequests reports that a stream dropped a request, because too many were queued. Try again.
	ErrTooManyRequests = newAPIError(429, codeTooManyRequests, "too many requests")
	// ErrInsufficientResources reports that the server or the account is out of memory or storage.
	ErrInsufficientResources = newAPIError(503, codeInsufficientResources, "insufficient resources")

	// ErrStreamNotFound reports that there is no such stream.
	ErrStreamNotFound = newAPIError(404, 10059, "stream not found")
	// ErrStreamExists reports a stream of the same name with another config.
	ErrStreamExists = newAPIError(400, 10058, "stream exists with another config")
	// ErrSubjectsOverlap reports that another stream already takes one of the subjects.
	ErrSubjectsOverlap = newAPIError(400, 10065, "subjects overlap with another stream")
	// ErrStreamSealed reports a change to a sealed stream.
	ErrStreamSealed = newAPIError(400, 10109, "stream is sealed")
	// ErrStreamOffline reports that no running server can serve the stream.
	ErrStreamOffline = newAPIError(500, codeStreamOffline, "stream is offline")
	// ErrMaxStreams reports that the account has as many streams as it may.
	ErrMaxStreams = newAPIError(400, 10027, "too many streams")

	// ErrConsumerNotFound reports that there is no such consumer.
	ErrConsumerNotFound = newAPIError(404, codeConsumerNotFound, "consumer not found")
	// ErrConsumerExists reports a consumer of the same name with another config.
	ErrConsumerExists = newAPIError(400, codeConsumerExists, "consumer exists with another config")
	// ErrConsumerOffline reports that no running server can serve the consumer.
	ErrConsumerOffline = newAPIError(500, codeConsumerOffline, "consumer is offline")
	// ErrMaxConsumers reports that the stream or the account has as many consumers as it may.
	ErrMaxConsumers = newAPIError(400, 10026, "too many consumers")

	// ErrMsgNotFound reports that the stream holds no such message.
	ErrMsgNotFound = newAPIError(404, codeMsgNotFound, "message not found")
	// ErrMsgTooLarge reports a message above the stream's MaxMsgSize or a file store's
	// 32 MiB, or a header of 64 KiB or more.
	ErrMsgTooLarge = newAPIError(400, codeMsgTooLarge, "message exceeds the stream's size limit")
	// ErrDuplicateInFlight reports a publish whose id is that of a message which a cluster has
	// not stored yet, and may never store. Try again. After a 2.10 cluster has refused
	// a message, its id gets this error until the stream's duplicate window has passed.
	ErrDuplicateInFlight = newAPIError(409, 10158, "a message with the same id is not stored yet")
	// ErrWrongStream reports that a publish reached another stream than it expected.
	ErrWrongStream = newAPIError(400, 10060, "wrong stream")
	// ErrWrongLastSeq reports that a publish expected another last sequence, of
	// the stream or of a subject.
	ErrWrongLastSeq = newAPIError(400, codeWrongLastSeq, "wrong last sequence")
	// ErrWrongLastID reports that a publish expected another last message id.
	ErrWrongLastID = newAPIError(400, 10070, "wrong last message id")
	// ErrMsgTTLDisabled reports a message with a TTL for a stream without AllowMsgTTL.
	ErrMsgTTLDisabled = newAPIError(400, 10166, "the stream does not allow message TTLs")
	// ErrSchedulesDisabled reports a schedule for a stream without AllowMsgSchedules.
	ErrSchedulesDisabled = newAPIError(400, 10188, "the stream does not allow message schedules")
	// ErrCountersDisabled reports a counter on a stream without AllowMsgCounter.
	ErrCountersDisabled = newAPIError(400, 10168, "the stream does not allow counters")

	// ErrAtomicPublishDisabled reports an atomic batch for a stream without AllowAtomicPublish.
	ErrAtomicPublishDisabled = newAPIError(400, 10174, "the stream does not allow atomic batches")
	// ErrAtomicBatchTooLarge reports an atomic batch of more messages than the server takes: 1000,
	// unless its max_batch_size says otherwise.
	ErrAtomicBatchTooLarge = newAPIError(400, 10199, "the atomic batch has too many messages")
	// ErrAtomicBatchAbandoned reports that the stream has dropped an atomic batch, as it does when
	// its leader changes. Try again.
	ErrAtomicBatchAbandoned = newAPIError(400, 10176, "the stream has abandoned the atomic batch")
	// ErrDuplicateID reports a message whose ID the stream has already seen. An atomic batch and
	// [Stream.PublishAndCancelSchedule] fail with it, because dropping only the duplicate would leave
	// the call partly done. A plain publish sets [PubAck.Duplicate] instead.
	ErrDuplicateID = newAPIError(400, 10201, "the stream has had a message with the same id")

	// ErrInvalidReset reports a sequence to which a consumer cannot be reset.
	ErrInvalidReset = newAPIError(400, 10204, "invalid reset")
)

func newAPIError(code, errCode int, description string) error {
	return &APIError{Code: code, ErrCode: errCode, Description: description}
}

var (
	// ErrInvalidConfig reports a config or options that the client refuses before it sends anything.
	// It is the same error as [reprise.ErrInvalidConfig].
	ErrInvalidConfig = reprise.ErrInvalidConfig
	// ErrUnsupported reports a feature that the server is too old for. Nothing was changed.
	ErrUnsupported = errors.New("jetstream: not supported by the server")
	// ErrInvalidReply reports an answer that is not what JetStream sends.
	ErrInvalidReply = errors.New("jetstream: invalid reply")
	// ErrListIncomplete ends a list from which the server had to leave entries out, or for whose
	// entries it had no current state. The error's text names those entries.
	ErrListIncomplete = errors.New("jetstream: the list is incomplete")
	// ErrTooManySubjects reports filters that match more than the 1024 subjects that one get can read.
	ErrTooManySubjects = errors.New("jetstream: the filters match more than 1024 subjects")
	// ErrSeveralStreams reports a filter that matches the subjects of more than one stream.
	ErrSeveralStreams = errors.New("jetstream: several streams match")
)
