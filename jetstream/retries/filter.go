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
	// Subject matches the original's subject, and may hold wildcards.
	Subject string
	// Key is a key, or its name in [Retry.Key]. That of the empty key is "~".
	Key string
	// ErrorContains is a piece of the error's text, in the same case.
	ErrorContains string
	// Cause is that of a [Group]. An error's whole text selects its cause too.
	Cause string
	State State
	// StreamSeq is the original's sequence in its stream.
	StreamSeq uint64
	// DueFrom and DueBefore bound Retry.Due, which may equal DueFrom but not DueBefore.
	DueFrom, DueBefore time.Time
	// MinID and MaxID bound Retry.ID, which may equal either. With the last ID of a list
	// as MaxID, a cancel spares the retries that came after it.
	MinID, MaxID uint64
}

var states = []State{Parked, Snoozed, Delayed, SetAside, Ready}

// checked returns a copy of a filter that may be nil.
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

// matcher tests all fields but the IDs, which bound the scan.
func (f *Filter) matcher() func(found) bool {
	hasCause, token := cause.Matcher(f.Cause), envelope.TokenOfLabel(f.Key)
	hasKey := func(r found) bool {
		if r.Place.Key != "" {
			return r.Place.Key == token || r.Place.Key == f.Key
		}
		return r.Key != "" && envelope.TokenOfLabel(r.Key) == token
	}
	return func(r found) bool {
		return (f.StreamSeq == 0 || f.StreamSeq == r.Origin.Sequence) &&
			(f.Subject == "" || wire.Covers(f.Subject, r.Subject)) &&
			(f.Key == "" || hasKey(r)) &&
			(f.State == "" || f.State == r.state()) &&
			!r.RunsAt.Before(f.DueFrom) && (f.DueBefore.IsZero() || r.RunsAt.Before(f.DueBefore)) &&
			strings.Contains(r.errorText(), f.ErrorContains) && hasCause(r.errorText())
	}
}
