package queue

import "slices"

// Heap holds values by a rank, the lowest first. Unlike container/heap it allocates
// nothing for a value. The zero value is empty. It is not safe for concurrent use.
type Heap[R ~int64 | ~uint64, T any] struct{ items []ranked[R, T] }

type ranked[R, T any] struct {
	rank  R
	value T
}

// Len returns the number of values.
func (h *Heap[R, T]) Len() int { return len(h.items) }

// First returns the lowest rank of a heap that is not empty, and its value.
func (h *Heap[R, T]) First() (R, T) { return h.items[0].rank, h.items[0].value }

// Push adds a value.
func (h *Heap[R, T]) Push(rank R, value T) {
	h.items = append(h.items, ranked[R, T]{rank, value})
	for i := len(h.items) - 1; i > 0 && rank < h.items[(i-1)/2].rank; i = (i - 1) / 2 {
		h.items[i], h.items[(i-1)/2] = h.items[(i-1)/2], h.items[i]
	}
}

// Pop removes what First returns. It gives back the memory that a backlog has taken.
func (h *Heap[R, T]) Pop() (R, T) {
	first, last := h.items[0], len(h.items)-1
	h.items[0] = h.items[last]
	h.items = slices.Delete(h.items, last, last+1)
	h.sink(0)
	if cap(h.items) > keptSize && last < cap(h.items)/4 {
		h.items = append(make([]ranked[R, T], 0, 2*last), h.items...)
	}
	return first.rank, first.value
}

// DeleteFunc removes the values for which del returns true, and returns their number.
func (h *Heap[R, T]) DeleteFunc(del func(T) bool) int {
	before := len(h.items)
	h.items = slices.DeleteFunc(h.items, func(item ranked[R, T]) bool { return del(item.value) })
	for i := len(h.items)/2 - 1; i >= 0; i-- {
		h.sink(i)
	}
	return before - len(h.items)
}

func (h *Heap[R, T]) sink(i int) {
	for child := 2*i + 1; child < len(h.items); i, child = child, 2*child+1 {
		if child+1 < len(h.items) && h.items[child+1].rank < h.items[child].rank {
			child++
		}
		if h.items[i].rank <= h.items[child].rank {
			return
		}
		h.items[i], h.items[child] = h.items[child], h.items[i]
	}
}
