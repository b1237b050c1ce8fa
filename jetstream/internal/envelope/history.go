package envelope

import (
	"encoding/json"
	"time"
)

const (
	// MaxHistory is the most bytes that a record's history takes.
	MaxHistory = 8 << 10
	// To fit a history in MaxHistory, its error texts are first shortened, from longestPastError
	// down to shortestPastError. Only if that is not enough are the oldest attempts dropped.
	longestPastError, shortestPastError = 1024, 128
	longestWorkerName                   = 128
)

// Attempt is one failed call of a handler. deadletter.Attempt describes the fields.
type Attempt struct {
	N           int
	Failed      time.Time
	HandlerTime time.Duration
	Error       string
	Worker      string
}

type storedAttempt struct {
	N           int           `json:"attempt"`
	Failed      int64         `json:"failed_ns"`
	HandlerTime time.Duration `json:"handler_ns,omitempty"`
	// Error is nil if it equals the record's Error.
	Error  *string `json:"error,omitempty"`
	Worker string  `json:"worker,omitempty"`
}

// Failures returns the history, oldest first. For a record that was written without a history, it
// returns the last failure alone.
func (r *Record) Failures() []Attempt {
	if len(r.History) > 0 || r.Attempts == 0 || r.LastFailed.IsZero() {
		return r.History
	}
	return []Attempt{{N: r.Attempts, Failed: r.LastFailed, Error: r.Error}}
}

// TakeFailures copies the failure times, the error and the history from a later record of the same
// message. It clears SnoozeReason, and leaves Attempts unchanged.
func (r *Record) TakeFailures(later *Record) {
	r.FirstFailed, r.LastFailed, r.Error, r.History, r.SnoozeReason = later.FirstFailed, later.LastFailed, later.Error, later.History, ""
}

// HistorySize returns about how many bytes the record's errors take.
func (r *Record) HistorySize() (size int) {
	const fields = 128
	for _, a := range r.History[:max(len(r.History)-1, 0)] {
		size += fields + min(len(a.Error), longestPastError)
	}
	return min(size, MaxHistory) + min(len(r.Error), MaxErrorText)
}

// encodeHistory returns the newest attempts of a record's history, as many as fit in size bytes.
func encodeHistory(r *Record, size int) []storedAttempt {
	for text := longestPastError; ; text /= 2 {
		stored, first, left := make([]storedAttempt, len(r.History)), len(r.History), size
		for ; first > 0; first-- {
			a := &r.History[first-1]
			s := storedAttempt{N: a.N, Failed: unixNano(a.Failed), HandlerTime: a.HandlerTime, Worker: boundText(a.Worker, longestWorkerName)}
			if first < len(r.History) || a.Error != r.Error {
				s.Error = new(boundText(a.Error, text))
			}
			encoded, _ := json.Marshal(&s) // Strings and integers always encode.
			if left -= len(encoded) + 1; left <= 0 {
				break
			}
			stored[first-1] = s
		}
		if first == 0 || text <= shortestPastError {
			return stored[first:]
		}
	}
}

func decodeHistory(stored []storedAttempt, ownError string) (history []Attempt) {
	for _, s := range stored {
		a := Attempt{N: s.N, Failed: fromUnixNano(s.Failed), HandlerTime: s.HandlerTime, Error: ownError, Worker: s.Worker}
		if s.Error != nil {
			a.Error = *s.Error
		}
		history = append(history, a)
	}
	return history
}
