package deadletter

import (
	"strings"
	"time"

	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/jetstream/internal/cause"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// Filter selects the letters that match all of its fields. A zero field, like a nil
// Filter, matches every letter.
type Filter struct {
	// Consumer is the consumer that failed.
	Consumer string
	// Subject matches the original message's subject, and may contain wildcards.
	Subject string
	// ErrorContains matches a substring of [Letter.Error]. It is case-sensitive.
	ErrorContains string
	// Since and Until select the letters with Since <= Stored < Until.
	Since, Until time.Time
	// MinID and MaxID select the letters with MinID <= ID <= MaxID. To purge only what a list has
	// shown, set MaxID to the list's last ID.
	MinID, MaxID uint64
	// Cause selects the letters of one [Group]. Give the group's Cause, or the whole text of an
	// error with that cause.
	Cause string
	// StreamSeq matches the original message's sequence in its stream. Several consumers may each
	// have a letter for that message.
	StreamSeq uint64
}

// checked validates a filter, which may be nil, and returns a copy.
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

// query returns the conditions that bound the scan of the stream. matcher tests those that need the
// decoded record.
func (f *Filter) query() recordstream.Query {
	return recordstream.Query{MinSeq: f.MinID, MaxSeq: f.MaxID, Since: f.Since, Until: f.Until}
}

func (f *Filter) matcher() func(*envelope.Record) bool {
	hasCause := cause.Matcher(f.Cause)
	return func(r *envelope.Record) bool {
		return (f.StreamSeq == 0 || f.StreamSeq == r.Origin.Sequence) && (f.Subject == "" || wire.Covers(f.Subject, r.Subject)) &&
			strings.Contains(r.Error, f.ErrorContains) && hasCause(r.Error)
	}
}
