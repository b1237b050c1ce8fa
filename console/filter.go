package console

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/jetstream/retries"
)

// longestField bounds each value of a filter, in bytes.
const longestField = 4096

// fieldTime is how a browser sends a time, which the console takes as UTC.
const fieldTime = "2006-01-02T15:04:05"

var retryStates = []retries.State{retries.Parked, retries.Snoozed, retries.Delayed, retries.SetAside, retries.Ready}

// filter selects retries or dead letters. It is encoded in the URL's query.
type filter struct {
	Subject, Error, Cause string
	// Seq is the original's sequence in its stream.
	Seq uint64
	// From and Until bound when a letter was stored, or when a retry is due.
	From, Until time.Time
	// UpTo, unless it is 0, leaves out the messages that were stored after the one with this ID.
	UpTo uint64

	// Consumer is for dead letters, and Key and State are for retries.
	Consumer, Key string
	State         retries.State
}

// search is a filter together with the queue that it applies to.
type search struct {
	place  place
	filter filter
}

// owner returns the consumer whose messages a search finds, or the stream if it covers all
// consumers.
func (s search) owner() place {
	return place{s.place.Stream, cmp.Or(s.place.Consumer, s.filter.Consumer)}
}

// parseFilter reads a filter from a URL's query. With an error it still returns the fields that it
// could read.
func parseFilter(p place, query url.Values) (filter, error) {
	r := formReader{values: query}
	f := filter{
		Subject: r.word("subject"), Error: r.text("error"), Cause: r.text("cause"),
		Seq: r.number("seq"), From: r.time("from"), Until: r.time("until"), UpTo: r.number("upto"),
		Consumer: r.word("consumer"), Key: r.text("key"), State: retries.State(r.word("state")),
	}
	if r.err != nil {
		return f, r.err
	}
	return f, f.check(p)
}

func (f filter) check(p place) error {
	switch {
	case p.HasLetters() && (f.Key != "" || f.State != ""):
		return badRequest("Dead letters have no key or state to filter by.")
	case !p.HasLetters() && f.Consumer != "":
		return badRequest("Retries cannot be filtered by consumer: each consumer has its own list.")
	case f.State != "" && !slices.Contains(retryStates, f.State):
		return badRequest("The state %q is none of %q.", f.State, retryStates)
	case !f.Until.IsZero() && !f.From.Before(f.Until):
		return badRequest("The span of time ends before it begins.")
	case f.Consumer != "" && wire.CheckName("consumer", f.Consumer) != nil:
		return wire.CheckName("consumer", f.Consumer)
	case f.Subject != "":
		return wire.CheckFilter(f.Subject)
	}
	return nil
}

// term is one field of a filter that is set.
type term struct{ Name, Label, Value string }

// Terms returns the fields that are set.
func (f filter) Terms() []term {
	return slices.DeleteFunc([]term{
		{"consumer", "consumer", f.Consumer},
		{"cause", "cause", f.Cause},
		{"subject", "subject", f.Subject},
		{"key", "key", f.Key},
		{"state", "state", string(f.State)},
		{"error", "error contains", f.Error},
		{"seq", "stream sequence", numberField(f.Seq)},
		{"from", "from (UTC)", timeField(f.From)},
		{"until", "before (UTC)", timeField(f.Until)},
		{"upto", "up to ID", numberField(f.UpTo)},
	}, func(t term) bool { return t.Value == "" })
}

func (f filter) values() url.Values {
	values := make(url.Values)
	for _, t := range f.Terms() {
		values.Set(t.Name, t.Value)
	}
	return values
}

func numberField(n uint64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatUint(n, 10)
}

func timeField(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(fieldTime + ".999999999")
}

// formReader reads form fields, and keeps the first error. A field that is missing or empty gives
// its zero value.
type formReader struct {
	values url.Values
	err    error
}

func (r *formReader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = badRequest(format, args...)
	}
}

// text returns a field as it is.
func (r *formReader) text(name string) string {
	value := r.values.Get(name)
	switch {
	case len(r.values[name]) > 1:
		r.fail("The field %q is given more than once.", name)
	case len(value) > longestField:
		r.fail("The field %q is longer than %d bytes.", name, longestField)
		return ""
	}
	return value
}

// word returns a field with surrounding white space removed, since pasting often adds some.
func (r *formReader) word(name string) string { return strings.TrimSpace(r.text(name)) }

// number returns a field as a positive integer.
func (r *formReader) number(name string) uint64 {
	word := r.word(name)
	n, err := strconv.ParseUint(word, 10, 63)
	if word != "" && (err != nil || n == 0) {
		r.fail("The field %q is %q, and must be a whole number from 1.", name, word)
		return 0
	}
	return n
}

func (r *formReader) time(name string) time.Time {
	word := r.word(name)
	for _, layout := range []string{fieldTime, "2006-01-02T15:04", time.DateOnly, time.RFC3339} {
		// The year 1 would look like the zero time, and a year of five digits could not be parsed
		// again.
		if t, err := time.Parse(layout, word); err == nil && t.Unix() >= 0 && t.UTC().Year() <= 9999 {
			return t.UTC()
		}
	}
	if word != "" {
		r.fail("The field %q is %q, and must be a time such as 2030-01-31T09:30, in the years 1970 to 9999.", name, word)
	}
	return time.Time{}
}
