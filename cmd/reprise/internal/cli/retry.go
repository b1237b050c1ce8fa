package cli

import (
	"cmp"
	"strconv"
	"time"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/jetstream/retries"
)

// retry is a message in a retry stream as a record.
type retry struct {
	ID      uint64        `json:"id"`
	State   retries.State `json:"state"`
	Stored  time.Time     `json:"stored"`
	Due     time.Time     `json:"due"`
	Key     string        `json:"key,omitempty"`
	Snoozes int           `json:"snoozes"`
	origin
	failures
	content
}

func newRetry(r *retries.Retry) record {
	return &retry{
		ID: r.ID, State: r.State, Stored: r.Stored.UTC(), Due: r.Due.UTC(), Key: r.Key, Snoozes: r.Snoozes,
		origin: origin{
			Stream: r.Stream, Domain: r.Domain, StreamSeq: r.StreamSeq, Consumer: r.Consumer, Subject: r.Subject, Published: r.Published.UTC(),
		},
		failures: failures{
			Attempts: r.Attempts, Replays: r.Replays, FirstFailed: r.FirstFailed.UTC(), LastFailed: r.LastFailed.UTC(),
			Error: r.Error, History: newHistory(r.History),
		},
		content: newContent(r.Header, r.Data),
	}
}

func retryColumns() []show.Column {
	return []show.Column{
		{Title: "ID", Right: true},
		{Title: "SEQ", Right: true},
		{Title: "STATE"},
		{Title: "DUE"},
		{Title: "KEY"},
		{Title: "SUBJECT"},
		{Title: "ATTEMPTS", Right: true},
		{Title: "ERROR"},
	}
}

func (r *retry) id() uint64 { return r.ID }

func (r *retry) row() []string {
	return []string{
		number(r.ID), number(r.StreamSeq), string(r.State), when(r.Due), cmp.Or(r.Key, blank), r.Subject, strconv.Itoa(r.Attempts), r.Error,
	}
}

func (r *retry) describe() string {
	var s sheet
	s.field("ID", number(r.ID))
	s.field("State", string(r.State))
	s.moment("Due", r.Due)
	s.field("Key", r.Key)
	s.origin(&r.origin)
	s.field("Snoozes", strconv.Itoa(r.Snoozes))
	s.failures(&r.failures)
	s.content(&r.content)
	return s.String()
}
