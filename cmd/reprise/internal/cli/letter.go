package cli

import (
	"strconv"
	"time"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/jetstream/deadletter"
)

// letter is a dead letter as a record.
type letter struct {
	ID     uint64    `json:"id"`
	Stored time.Time `json:"stored"`
	origin
	failures
	content
}

func newLetter(l *deadletter.Letter) record {
	return &letter{
		ID: l.ID, Stored: l.Stored.UTC(),
		origin: origin{
			Stream: l.Stream, Domain: l.Domain, StreamSeq: l.StreamSeq, Consumer: l.Consumer, Subject: l.Subject, Published: l.Published.UTC(),
		},
		failures: failures{
			Attempts: l.Attempts, Replays: l.Replays, FirstFailed: l.FirstFailed.UTC(), LastFailed: l.LastFailed.UTC(),
			Error: l.Error, History: newHistory(l.History),
		},
		content: newContent(l.Header, l.Data),
	}
}

func letterColumns() []show.Column {
	return []show.Column{
		{Title: "ID", Right: true},
		{Title: "AGE", Right: true},
		{Title: "CONSUMER"},
		{Title: "SUBJECT"},
		{Title: "ATTEMPTS", Right: true},
		{Title: "ERROR"},
	}
}

func (l *letter) id() uint64 { return l.ID }

func (l *letter) row() []string {
	return []string{number(l.ID), age(l.Stored), l.Consumer, l.Subject, strconv.Itoa(l.Attempts), l.Error}
}

func (l *letter) describe() string {
	var s sheet
	s.field("ID", number(l.ID))
	s.origin(&l.origin)
	s.failures(&l.failures)
	s.content(&l.content)
	return s.String()
}
