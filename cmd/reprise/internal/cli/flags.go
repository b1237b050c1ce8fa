package cli

import (
	"errors"
	"strings"
	"time"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
)

// durationFlag is a duration that is not negative, and may count days.
type durationFlag time.Duration

func (*durationFlag) Type() string { return "DURATION" }

func (f *durationFlag) String() string {
	if *f == 0 {
		return ""
	}
	return show.Duration(time.Duration(*f))
}

func (f *durationFlag) Set(text string) error {
	d, err := show.ParseDuration(text)
	*f = durationFlag(d)
	return err
}

// durationsFlag is a list of durations with commas between them.
type durationsFlag []time.Duration

func (*durationsFlag) Type() string { return "LIST" }

func (f *durationsFlag) String() string {
	texts := make([]string, len(*f))
	for i, d := range *f {
		texts[i] = show.Duration(d)
	}
	return strings.Join(texts, ", ")
}

func (f *durationsFlag) Set(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		d, err := show.ParseDuration(item)
		if err != nil {
			return err
		}
		*f = append(*f, d)
	}
	return nil
}

// timeFlag is a moment, given as such or as a duration before now.
type timeFlag struct{ time.Time }

func (*timeFlag) Type() string { return "TIME" }

func (f *timeFlag) String() string {
	if f.IsZero() {
		return ""
	}
	return f.Format(time.RFC3339)
}

func (f *timeFlag) Set(text string) error {
	if ago, err := show.ParseDuration(text); err == nil {
		f.Time = time.Now().Add(-ago)
		return nil
	}
	return f.setMoment(text, "an age such as 90m or 7d")
}

// setMoment parses an absolute time. The zone is required, or the same command would select other
// records on another machine.
func (f *timeFlag) setMoment(text, alternative string) error {
	at, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1))
	if err != nil {
		return errors.New("want " + alternative + ", or a time with its zone such as 2026-03-01T09:00:00Z")
	}
	// A filter takes the zero time for no bound at all, and a script that prints an unset time must not widen a purge.
	if f.Time = at; at.IsZero() {
		f.Time = at.Add(time.Nanosecond)
	}
	return nil
}

// dueFlag is like timeFlag, but a duration counts forwards from now, or backwards with a minus
// sign.
type dueFlag struct{ timeFlag }

func (f *dueFlag) Set(text string) error {
	size, past := strings.CutPrefix(text, "-")
	d, err := show.ParseDuration(size)
	if err != nil {
		return f.setMoment(text, "a time from now such as 90m, 7d or -5m")
	}
	if past {
		d = -d
	}
	f.Time = time.Now().Add(d)
	return nil
}

// errRepeated refuses a second value, which would silently replace the first.
var errRepeated = errors.New("it can be given only once")

// nameFlag is text that narrows what a command acts on. It cannot be empty, so that an unset shell
// variable does not widen a purge.
type nameFlag string

func (*nameFlag) Type() string     { return "NAME" }
func (f *nameFlag) String() string { return string(*f) }

func (f *nameFlag) Set(text string) error {
	if *f != "" {
		return errRepeated
	}
	if *f = nameFlag(text); text == "" {
		return errors.New("it is empty")
	}
	return nil
}

// namesFlag collects the names of a flag that is repeated, or has commas between them.
type namesFlag []string

func (*namesFlag) Type() string { return "NAME" }

func (f *namesFlag) String() string { return strings.Join(*f, ",") }

// Set refuses an empty name, so that an unset shell variable does not remove a restriction.
func (f *namesFlag) Set(text string) error {
	for name := range strings.SplitSeq(text, ",") {
		if name = strings.TrimSpace(name); name == "" {
			return errors.New("a name is empty")
		}
		*f = append(*f, name)
	}
	return nil
}
