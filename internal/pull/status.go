package pull

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-go/reprise/internal/wire"
)

// Package jetstream documents these errors.
var (
	ErrConsumerDeleted = errors.New("the consumer was deleted")
	ErrPushConsumer    = errors.New("jetstream: a push consumer cannot be pulled from")
	ErrRejected        = errors.New("jetstream: the server rejected the pull")
	ErrExceedsMaxBytes = errors.New("jetstream: the next message is larger than MaxBytes")
	ErrMaxWaiting      = errors.New("jetstream: the consumer has MaxWaiting pulls open already")
	ErrNoLeader        = errors.New("jetstream: the consumer has no leader")
	ErrNoHeartbeat     = errors.New("jetstream: the consumer does not answer")
)

// meaning is what a status says about the pull that it answers.
type meaning uint8

const (
	rejected     meaning = iota // Asking again would not help.
	alive                       // A heartbeat or a flow-control request.
	expired                     // The pull has expired.
	exhausted                   // A no-wait pull found no more.
	completed                   // The batch was filled with bytes to spare.
	outOfBytes                  // The next message does not fit.
	overLimit                   // The pull asks for more than the consumer allows.
	tooManyPulls                // MaxWaiting.
	leaderless                  // Nobody serves the consumer, or it is gone.
	leaderGone                  // The leader has stepped down, and its open pulls are lost.
	unpinned
	deleted
	pushBased
)

// status is the header block of a message that carries no delivery.
type status struct {
	block       string
	code        int
	description string
}

func parseStatus(block string) status {
	code, description := wire.Status(block)
	return status{block, code, description}
}

// IsStatus reports whether a frame is a status and not a delivery. A stored message may have a status
// line of its own, but it always has an ack subject as its reply subject, which no status has.
func IsStatus(f *wire.Frame) bool {
	if f.HeaderSize == 0 || len(f.Data()) > 0 {
		return false
	}
	const ackPrefix = "$JS.ACK."
	if len(f.Reply) >= len(ackPrefix) && string(f.Reply[:len(ackPrefix)]) == ackPrefix {
		return false
	}
	code, _ := wire.Status(string(f.Header()))
	return code != 0
}

var conflicts = []struct {
	prefix  string
	meaning meaning
}{
	{"batch completed", completed},
	{"message size exceeds maxbytes", outOfBytes},
	{"exceeded maxwaiting", tooManyPulls},
	{"exceeded maxrequest", overLimit},
	{"leadership change", leaderGone},
	{"server shutdown", leaderGone},
	{"consumer deleted", deleted},
	{"consumer is push based", pushBased},
}

func (s status) meaning() meaning {
	switch s.code {
	case 100:
		return alive
	case 404:
		return exhausted
	case 408:
		if s.says("requests pending") {
			return exhausted
		}
		return expired
	case 409:
		for _, c := range conflicts {
			if s.says(c.prefix) {
				return c.meaning
			}
		}
	case 423:
		return unpinned
	case 503:
		return leaderless
	}
	return rejected
}

func (s status) says(prefix string) bool {
	return len(s.description) >= len(prefix) && strings.EqualFold(s.description[:len(prefix)], prefix)
}

func (s status) number(key string) (n int, found bool) {
	value, _ := wire.Field(s.block, key)
	parsed, found := wire.ParseUint(value)
	return int(min(parsed, math.MaxInt)), found
}

func (s status) rejection() error {
	return fmt.Errorf("%w: %d %q", ErrRejected, s.code, s.description)
}

// tighten lowers the limit in l that an "Exceeded MaxRequest... of N" status names to N. It reports
// false if it cannot read the status.
func (s status) tighten(l *Limits) bool {
	_, value, _ := strings.Cut(s.description, " of ")
	count, _ := strconv.Atoi(value)
	switch {
	case s.says("exceeded maxrequestbatch") && count > 0:
		l.Batch = count
	case s.says("exceeded maxrequestmaxbytes") && count > 0:
		l.Bytes = count
	case s.says("exceeded maxrequestexpires"):
		expiry, err := time.ParseDuration(value)
		if err != nil || expiry <= 0 {
			return false
		}
		l.Expiry = expiry
	default:
		return false
	}
	return true
}
