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
	// nothing says why there are no records, in case there are none.
	nothing string
	columns []show.Column
	// records reads them afresh each time, in the order of their IDs.
	records iter.Seq2[record, error]
}

// phrase returns "3 dead letters of ORDERS" or the like.
func (s *selection) phrase(n int) string { return plain.Count(n, s.noun) + " of " + s.owner }

// asRecords converts a list of the library's.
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

// errSkipped ends a list that is whole but for records that cannot be read.
var errSkipped = errors.New("could not be read")

// unreadable reports an error about records that cannot be read, which leaves the others usable.
// Letters and retries have the same two.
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
