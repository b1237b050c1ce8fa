package deadletter

import (
	"strings"
	"time"

	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

// Filter selects the letters that match all of its fields. A zero field, like a nil
// Filter, matches every letter.
type Filter struct {
	// Consumer is the consumer that failed.
	Consumer string
	// Subject matches the original's subject, and may hold wildcards.
	Subject string
	// ErrorContains is a piece of the error's text, in the same case.
	ErrorContains string
	// Since and Until bound Letter.Stored, which may equal Since but not Until.
	Since, Until time.Time
	// MinID and MaxID bound Letter.ID, which may equal either. With the last ID of a list
	// as MaxID, a purge spares the letters that came after it.
	MinID, MaxID uint64
}

// checked returns a copy of a filter that may be nil.
func (f *Filter) checked() (Filter, error) {
	if f == nil {
		return Filter{}, nil
	}
	if f.Consumer != "" {
		if err := wire.CheckName("consumer", f.Consumer); err != nil {
			return Filter{}, err
		}
	}
	if f.Subject != "" {
		return *f, wire.CheckFilter(f.Subject)
	}
	return *f, nil
}

func (f *Filter) matchesTime(stored time.Time) bool {
	return !stored.Before(f.Since) && (f.Until.IsZero() || stored.Before(f.Until))
}

func (f *Filter) matchesRecord(r *envelope.Record) bool {
	return (f.Subject == "" || wire.Covers(f.Subject, r.Subject)) && strings.Contains(r.Error, f.ErrorContains)
}
