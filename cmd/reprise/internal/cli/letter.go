package cli

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/jetstream/deadletter"
)

// letterJSON is a whole letter. Data is the body as text, if it is UTF-8.
type letterJSON struct {
	ID          uint64              `json:"id"`
	Stored      time.Time           `json:"stored"`
	Stream      string              `json:"stream"`
	Domain      string              `json:"domain,omitempty"`
	StreamSeq   uint64              `json:"stream_seq"`
	Consumer    string              `json:"consumer"`
	Subject     string              `json:"subject"`
	Published   time.Time           `json:"published"`
	Attempts    int                 `json:"attempts"`
	Replays     int                 `json:"replays"`
	FirstFailed time.Time           `json:"first_failed,omitzero"`
	LastFailed  time.Time           `json:"last_failed"`
	Error       string              `json:"error"`
	Header      map[string][]string `json:"header"`
	Data        *string             `json:"data,omitempty"`
	DataBase64  string              `json:"data_base64"`
}

func toJSON(l *deadletter.Letter) letterJSON {
	j := letterJSON{
		ID: l.ID, Stored: l.Stored.UTC(), Stream: l.Stream, Domain: l.Domain, StreamSeq: l.StreamSeq,
		Consumer: l.Consumer, Subject: l.Subject, Published: l.Published.UTC(),
		Attempts: l.Attempts, Replays: l.Replays, FirstFailed: l.FirstFailed.UTC(), LastFailed: l.LastFailed.UTC(),
		Error: l.Error, Header: map[string][]string{}, DataBase64: base64.StdEncoding.EncodeToString(l.Data),
	}
	for key, value := range l.Header.All() {
		j.Header[key] = append(j.Header[key], value)
	}
	if utf8.Valid(l.Data) {
		j.Data = new(string(l.Data))
	}
	return j
}

// pageOfLetters is how many rows are lined up together. A longer list flows on.
const pageOfLetters = 200

// letterTable prints a row for each letter.
type letterTable struct {
	to    io.Writer
	table show.Table
	count int
}

func (a *app) letterTable() *letterTable {
	return &letterTable{to: a.Out, table: show.Table{Fit: a.Width, Columns: []show.Column{
		{Title: "ID", Right: true},
		{Title: "AGE", Right: true},
		{Title: "CONSUMER"},
		{Title: "SUBJECT"},
		{Title: "ATTEMPTS", Right: true},
		{Title: "ERROR"},
	}}}
}

func (t *letterTable) Add(l *deadletter.Letter) error {
	t.table.Add(strconv.FormatUint(l.ID, 10), show.Age(time.Since(l.Stored)), l.Consumer, l.Subject, strconv.Itoa(l.Attempts), l.Error)
	if t.count++; t.count%pageOfLetters == 0 {
		return t.Flush()
	}
	return nil
}

func (t *letterTable) Flush() error { return t.table.Flush(t.to) }

// describe returns a whole letter for a person to read.
func describe(l *deadletter.Letter) string {
	var text strings.Builder
	field := func(name, value string) { fmt.Fprintf(&text, "%-13s %s\n", name, show.Line(value)) }
	moment := func(name string, at time.Time) {
		if !at.IsZero() {
			field(name, fmt.Sprintf("%s (%s ago)", at.UTC().Format(time.RFC3339), show.Age(time.Since(at))))
		}
	}
	field("ID", strconv.FormatUint(l.ID, 10))
	field("Subject", l.Subject)
	field("Origin", fmt.Sprintf("stream %s, sequence %d", l.Stream, l.StreamSeq))
	field("Consumer", l.Consumer)
	field("Attempts", strconv.Itoa(l.Attempts))
	field("Replays", strconv.Itoa(l.Replays))
	moment("Published", l.Published)
	moment("First failed", l.FirstFailed)
	moment("Last failed", l.LastFailed)
	// The indent keeps a line of the error from passing for a field.
	fmt.Fprintf(&text, "%-13s %s\n", "Error", strings.ReplaceAll(show.Block(strings.TrimRight(l.Error, "\n")), "\n", fmt.Sprintf("\n%14s", "")))

	title := "\nHeader\n"
	for key, value := range l.Header.All() {
		fmt.Fprintf(&text, "%s  %s: %s\n", title, show.Line(key), show.Line(value))
		title = ""
	}
	fmt.Fprintf(&text, "\nBody, %s\n", show.Count(len(l.Data), "byte"))
	if utf8.Valid(l.Data) {
		text.WriteString(show.Block(string(l.Data)))
	} else {
		text.WriteString(hex.Dump(l.Data))
	}
	return strings.TrimSuffix(text.String(), "\n")
}
