package cli

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/internal/plain"
)

// sheet lays out one record: its fields, and then its history, header and body.
type sheet struct{ text strings.Builder }

// labelWidth is the column at which the value of a field begins.
const labelWidth = 14

func (s *sheet) String() string { return strings.TrimSuffix(s.text.String(), "\n") }

// field leaves out a value that is empty.
func (s *sheet) field(name, value string) {
	if value != "" {
		fmt.Fprintf(&s.text, "%-*s%s\n", labelWidth, name, plain.Line(value))
	}
}

func (s *sheet) moment(name string, at time.Time) {
	if !at.IsZero() {
		s.field(name, fmt.Sprintf("%s (%s)", at.Format(time.RFC3339), show.Relative(time.Until(at))))
	}
}

func (s *sheet) origin(o *origin) {
	s.field("Subject", o.Subject)
	s.field("Origin", fmt.Sprintf("stream %s, sequence %d", o.Stream, o.StreamSeq))
	s.field("Consumer", o.Consumer)
	s.moment("Published", o.Published)
}

func (s *sheet) failures(f *failures) {
	s.field("Attempts", strconv.Itoa(f.Attempts))
	s.field("Replays", strconv.Itoa(f.Replays))
	s.moment("First failed", f.FirstFailed)
	s.moment("Last failed", f.LastFailed)
	if f.Error != "" {
		// Indent the error's lines, so that none can be mistaken for a field.
		lines := strings.ReplaceAll(plain.Block(strings.TrimRight(f.Error, "\n")), "\n", "\n"+strings.Repeat(" ", labelWidth))
		fmt.Fprintf(&s.text, "%-*s%s\n", labelWidth, "Error", lines)
	}
	if len(f.History) > 0 {
		s.history(f.History)
	}
}

func (s *sheet) history(attempts []attempt) {
	table := show.Table{Columns: []show.Column{
		{Title: "ATTEMPT", Right: true, Width: len("  ATTEMPT")},
		{Title: "FAILED"},
		{Title: "TOOK", Right: true},
		{Title: "WORKER"},
		{Title: "ERROR"},
	}}
	for _, a := range attempts {
		failed, took := blank, blank
		if !a.Failed.IsZero() {
			failed = a.Failed.Format(time.RFC3339)
		}
		if a.HandlerTime > 0 {
			took = show.Duration(a.HandlerTime.duration().Round(time.Microsecond))
		}
		table.Add(strconv.Itoa(a.N), failed, took, cmp.Or(a.Worker, blank), a.Error)
	}
	s.text.WriteString("\nHistory\n")
	_ = table.Flush(&s.text) // Writes to a Builder cannot fail.
}

func (s *sheet) content(c *content) {
	title := "\nHeader\n"
	for key, value := range c.header.All() {
		fmt.Fprintf(&s.text, "%s  %s: %s\n", title, plain.Line(key), plain.Line(value))
		title = ""
	}
	fmt.Fprintf(&s.text, "\nBody, %s\n", plain.Count(len(c.data), "byte"))
	if c.Data != nil {
		s.text.WriteString(plain.Block(*c.Data))
	} else {
		s.text.WriteString(hex.Dump(c.data))
	}
}
