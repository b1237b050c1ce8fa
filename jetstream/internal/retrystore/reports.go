package retrystore

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// ReportLife is how long a report stands unless its worker writes it again.
const ReportLife = 10 * time.Second

// The reasons for which a worker holds up a key.
const (
	HeldByLimit   = "limit"
	HeldByOrder   = "order"
	HeldByBreaker = "breaker"
	HeldByPause   = "paused"
)

// Report is what one worker knows of the keys that it holds up, and the stream does not show.
type Report struct {
	// Keys has those with the largest backlogs first. Omitted counts those that there was no room for.
	Keys    []HeldKey `json:"keys"`
	Omitted int       `json:"omitted,omitempty"`
}

// HeldKey is one key of a [Report]. Its times are in nanoseconds since 1970 on the server's clock, or 0.
type HeldKey struct {
	// Token is its envelope.KeyToken. Label is its KeyLabel, unless that is the same or not known.
	Token  string `json:"token"`
	Label  string `json:"key,omitempty"`
	Reason string `json:"reason"`
	Until  int64  `json:"until_ns,omitempty"`
	// Error is the start of the last that has counted against its open breaker.
	Error string `json:"error,omitempty"`
	// InHand counts its messages that wait in the worker's memory and on no shelf. Oldest is when the first of those was born.
	InHand int   `json:"in_hand,omitempty"`
	Oldest int64 `json:"oldest_ns,omitempty"`
}

// PutReport stores as much of a worker's report as fits in a message. It removes one that has no keys.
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

// Reports returns those of all workers. It leaves out what it cannot read.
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
