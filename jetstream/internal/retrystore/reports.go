package retrystore

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// ReportLife is the TTL of a report. A worker must write its report again within that time.
const ReportLife = 10 * time.Second

// The reasons for which a worker holds up a key.
const (
	HeldByLimit   = "limit"
	HeldByOrder   = "order"
	HeldByBreaker = "breaker"
	HeldByPause   = "paused"
)

// Report lists the keys that one worker is holding up, with the facts that only the worker knows.
type Report struct {
	// Keys is sorted by backlog, largest first. Omitted counts the keys that did not fit in the
	// report.
	Keys    []HeldKey `json:"keys"`
	Omitted int       `json:"omitted,omitempty"`
}

// HeldKey is one key of a [Report]. Its times are in nanoseconds since 1970 on the server's clock, or 0.
type HeldKey struct {
	// Token is the key's envelope.KeyToken. Label is its KeyLabel, or empty if that equals Token or
	// is not known.
	Token  string `json:"token"`
	Label  string `json:"key,omitempty"`
	Reason string `json:"reason"`
	Until  int64  `json:"until_ns,omitempty"`
	// Error is set if the key's breaker is open. It is the start of the last error that counted
	// against the breaker.
	Error string `json:"error,omitempty"`
	// InHand counts the key's messages that wait in the worker's memory and are on no shelf. Oldest
	// is the earliest envelope.Record.Born among them.
	InHand int   `json:"in_hand,omitempty"`
	Oldest int64 `json:"oldest_ns,omitempty"`
}

// PutReport stores as much of a worker's report as fits in one message. If r has no keys, it
// removes the stored report instead.
func (s *Store) PutReport(ctx context.Context, worker string, r Report) error {
	subject := s.names.Report(worker)
	if len(r.Keys) == 0 {
		return s.removeSubject(ctx, subject)
	}
	const largest = 64 << 10
	for size := min(largest, s.stream.LargestPayload(subject)); ; {
		payload, _ := json.Marshal(r) // Strings and integers always encode.
		if len(payload) <= size || len(r.Keys) == 0 {
			o := replacing()
			o.TTL = ReportLife
			_, err := s.stream.Publish(ctx, subject, payload, &o, true)
			return err
		}
		kept := len(r.Keys) * max(size, 0) / len(payload)
		r.Keys, r.Omitted = r.Keys[:kept], r.Omitted+len(r.Keys)-kept
	}
}

// Reports returns the reports of all workers. It skips any that it cannot decode.
func (s *Store) Reports(ctx context.Context) (reports []Report, _ error) {
	subjects, _, err := s.stream.SomeSubjects(ctx, s.names.Report("*"))
	if err != nil {
		return nil, err
	}
	for subject := range subjects {
		var r Report
		switch stored, err := s.stream.GetLastMsg(ctx, subject, recordstream.FromLeader); {
		case errors.Is(err, jetstream.ErrMsgNotFound):
		case err != nil:
			return nil, err
		case json.Unmarshal(stored.Data, &r) == nil:
			reports = append(reports, r)
		}
	}
	return reports, nil
}
