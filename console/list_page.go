package console

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/reprise-go/reprise/console/internal/paging"
	"github.com/reprise-go/reprise/jetstream/retries"
)

const pageSize = 50

// pageQuery is one page of a search: the messages just below or just above an ID. With neither set,
// it is the newest dead letters, or the retries that were stored first.
type pageQuery struct {
	search
	below, above uint64
}

// listPage is the rows of a pageQuery, in the order in which they are shown.
type listPage struct {
	Rows []row
	// Unreadable is the error for the first stored message that could not be read, if any.
	Unreadable string
	// lowest and highest are the IDs from which paging continues downwards and upwards, or 0 where
	// there is no further page.
	lowest, highest uint64
}

// row is as much of a message as a list shows.
type row struct {
	ID, StreamSeq                 uint64
	Subject, Consumer, Key, Error string
	State                         retries.State
	Stored, Due                   time.Time
	Attempts                      int
}

// rowOf copies the message's texts, so that a row does not keep a large message in memory.
func rowOf(m *message) row {
	short := func(s string) string { return strings.Clone(clip(s, 300)) }
	return row{m.ID, m.StreamSeq, short(m.Subject), short(m.Consumer), short(m.Key), short(m.Error), m.State, m.Stored, m.Due, m.Attempts}
}

func (c *console) readPage(ctx context.Context, query pageQuery) (*listPage, error) {
	q, err := c.openQueue(ctx, query.place)
	if err != nil {
		return nil, err
	}
	end, err := c.stateOf(ctx, q)
	if err != nil {
		return nil, err
	}
	if err := c.paging.take(ctx); err != nil {
		return nil, err
	}
	defer c.paging.free()
	page := new(listPage)
	last, newestFirst := end.within(query.filter), query.place.HasLetters()
	read := page.reader(ctx, q, query.filter)

	// Read one item more than a page, to learn whether there is a further page.
	var items []paging.Item[row]
	var moreBelow, moreAbove bool
	if query.below != 0 || query.above == 0 && newestFirst {
		if moreAbove = query.below != 0; moreAbove {
			last = min(last, query.below-1)
		}
		items, err = paging.Down(read, last, pageSize+1)
		moreBelow, items = len(items) > pageSize, items[max(len(items)-pageSize, 0):]
	} else {
		items, err = paging.Up(read, query.above+1, last, pageSize+1)
		moreBelow, moreAbove, items = query.above != 0, len(items) > pageSize, items[:min(len(items), pageSize)]
	}
	if len(items) == 0 {
		return page, err
	}
	if moreBelow {
		page.lowest = items[0].ID
	}
	if moreAbove {
		page.highest = items[len(items)-1].ID
	}
	for _, item := range items {
		page.Rows = append(page.Rows, item.Value)
	}
	if newestFirst {
		slices.Reverse(page.Rows)
	}
	return page, nil
}

// reader reads the rows that match a filter, and notes a message that cannot be read.
func (p *listPage) reader(ctx context.Context, q queue, f filter) paging.Reader[row] {
	return func(first, last uint64) iter.Seq2[paging.Item[row], error] {
		return func(yield func(paging.Item[row], error) bool) {
			for m, err := range q.list(ctx, f, idRange{first, last}) {
				switch {
				case isUnreadable(err):
					if p.Unreadable == "" {
						p.Unreadable = describe(err)
					}
				case err != nil:
					yield(paging.Item[row]{}, err)
					return
				case !yield(paging.Item[row]{ID: m.ID, Value: rowOf(m)}, nil):
					return
				}
			}
		}
	}
}
