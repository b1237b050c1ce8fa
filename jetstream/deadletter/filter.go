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
	// Subject matches the original's subject, and may hold wildcards.
	Subject string
	// ErrorContains is a piece of the error's text, in the same case.
	ErrorContains string
	// Since and Until bound Letter.Stored, which may equal Since but not Until.
	Since, Until time.Time
	// MinID and MaxID bound Letter.ID, which may equal either. With the last ID of a list
	// as MaxID, a purge spares the letters that came after it.
	MinID, MaxID uint64
	// Cause is that of a [Group]. An error's whole text selects its cause too.
	Cause string
	// StreamSeq is the original's sequence in its stream. Each consumer may have a letter of it.
	StreamSeq uint64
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

// query has the fields that the stream is searched by, and matcher those that are in a letter's record.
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
