package cli

import (
	"errors"
	"fmt"
	"iter"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/internal/plain"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/retries"
)

// selection is the letters or the retries that match a command's filters.
type selection struct {
	// noun names one record, and owner the stream or the consumer that has them.
	noun, owner string
	// nothing is the text to print if there are no records.
	nothing string
	columns []show.Column
	// records reads the records again on each iteration, in the order of their IDs.
	records iter.Seq2[record, error]
}

// phrase returns "3 dead letters of ORDERS" or the like.
func (s *selection) phrase(n int) string { return plain.Count(n, s.noun) + " of " + s.owner }

// asRecords converts the library's list of letters or retries to records.
func asRecords[T deadletter.Letter | retries.Retry](list iter.Seq2[*T, error], convert func(*T) record) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		for item, err := range list {
			var r record
			if err == nil {
				r = convert(item)
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

// errSkipped is returned for a list that is complete except for records that could not be read.
var errSkipped = errors.New("could not be read")

// unreadable reports whether err is about unreadable records, so that the other records are still
// usable. The packages deadletter and retries share these error values.
func unreadable(err error) bool {
	return errors.Is(err, deadletter.ErrDamaged) || errors.Is(err, deadletter.ErrUnknownVersion) || errors.Is(err, errSkipped)
}

// each calls do for each record, up to a limit unless that is 0, and warns of those that cannot be read.
func (a *app) each(s *selection, limit uint, do func(record) error) error {
	var done uint
	var skipped int
	for r, err := range s.records {
		if unreadable(err) {
			a.note("reprise: " + errorText(err))
			skipped++
			continue
		}
		if err == nil {
			err = do(r)
		}
		if err != nil {
			return err
		}
		if done++; done == limit {
			break
		}
	}
	if skipped > 0 {
		return fmt.Errorf("%s %w", plain.Count(skipped, s.noun), errSkipped)
	}
	return nil
}
