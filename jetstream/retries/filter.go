package retries

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/cause"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

// Filter selects the retries that match all of its fields. A zero field, like a nil
// Filter, matches every retry.
type Filter struct {
	// Subject matches the original message's subject, and may contain wildcards.
	Subject string
	// Key matches the message's key. Give the key itself, or its name as [Retry.Key] shows it. The
	// name of the empty key is "~".
	Key string
	// ErrorContains matches a substring of [Retry.Error]. It is case-sensitive.
	ErrorContains string
	// Cause selects the retries of one [Group]. Give the group's Cause, or the whole text of an
	// error with that cause.
	Cause string
	// State selects the retries that are in this state.
	State State
	// StreamSeq matches the original message's sequence in its stream.
	StreamSeq uint64
	// DueFrom and DueBefore select the retries with DueFrom <= Due < DueBefore.
	DueFrom, DueBefore time.Time
	// MinID and MaxID select the retries with MinID <= ID <= MaxID. To cancel only what a list has
	// shown, set MaxID to the list's last ID.
	MinID, MaxID uint64
}

var states = []State{Parked, Snoozed, Delayed, SetAside, Ready}

// checked validates a filter, which may be nil, and returns a copy.
func (f *Filter) checked() (Filter, error) {
	switch {
	case f == nil:
		return Filter{}, nil
	case f.State != "" && !slices.Contains(states, f.State):
		return Filter{}, fmt.Errorf("%w: the state %q is none of %q", jetstream.ErrInvalidConfig, f.State, states)
	case f.Subject != "":
		return *f, wire.CheckFilter(f.Subject)
	}
	return *f, nil
}

// matcher returns a test of all fields except MinID and MaxID, which bound the scan instead.
func (f *Filter) matcher() func(scanned) bool {
	hasCause, token := cause.Matcher(f.Cause), envelope.TokenOfLabel(f.Key)
	hasKey := func(r scanned) bool {
		if r.Place.Key != "" {
			return r.Place.Key == token || r.Place.Key == f.Key
		}
		return r.Key != "" && envelope.TokenOfLabel(r.Key) == token
	}
	return func(r scanned) bool {
		return (f.StreamSeq == 0 || f.StreamSeq == r.Origin.Sequence) &&
			(f.Subject == "" || wire.Covers(f.Subject, r.Subject)) &&
			(f.Key == "" || hasKey(r)) &&
			(f.State == "" || f.State == r.state()) &&
			!r.RunsAt.Before(f.DueFrom) && (f.DueBefore.IsZero() || r.RunsAt.Before(f.DueBefore)) &&
			strings.Contains(r.errorText(), f.ErrorContains) && hasCause(r.errorText())
	}
}
