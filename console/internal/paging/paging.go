// Package paging finds a page of items by their IDs, in either direction, in a
// store that can only be read forwards and whose IDs have gaps of any size.
package paging

import (
	"iter"
	"slices"
)

// Item is an item with its ID, which is never 0.
type Item[T any] struct {
	ID    uint64
	Value T
}

// Reader yields the items with IDs from first to last, in order. An error is the last that it yields.
type Reader[T any] func(first, last uint64) iter.Seq2[Item[T], error]

// Up returns the lowest n items from first to last, in order.
func Up[T any](read Reader[T], first, last uint64, n int) (items []Item[T], _ error) {
	if first > last {
		return nil, nil
	}
	for item, err := range read(first, last) {
		if err != nil {
			return nil, err
		}
		if items = append(items, item); len(items) == n {
			break
		}
	}
	return items, nil
}

// Down returns the highest n items from 1 to last, in ascending order. It reads spans of IDs from
// last downwards, and makes them larger while they hold too few items. If a span holds far too
// many, it stops reading it and searches the upper half of what remains.
func Down[T any](read Reader[T], last uint64, n int) (items []Item[T], _ error) {
	const growth = 4
	tooMany := 2 * n
	// dense holds what was read of the last span that had too many items, and floor is its highest
	// ID. It is more than a page, so only IDs above floor remain to be searched.
	var dense []Item[T]
	var floor uint64
	for span := uint64(n); last > floor && len(items) < n; {
		span = min(span, last-floor)
		if dense != nil {
			span = min(span, max((last-floor)/2, uint64(n)))
		}
		found, err := Up(read, last-span+1, last, tooMany)
		if err != nil {
			return nil, err
		}
		if len(found) == tooMany {
			dense, floor = found, found[tooMany-1].ID
			continue
		}
		items, last = slices.Concat(found, items), last-span
		span = max(span, span*growth) // The product may overflow.
	}
	items = slices.Concat(dense, items)
	return items[max(len(items)-n, 0):], nil
}
