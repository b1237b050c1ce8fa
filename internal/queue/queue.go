// Package queue is a first-in, first-out ring that grows with its load and
// gives the memory back on request.
package queue

const (
	minSize = 8
	// keptSize is the largest ring that Shrink leaves to an empty queue. It holds the messages of one
	// read of the socket, so steady traffic allocates nothing.
	keptSize = 4096
)

// Queue holds values in order. The zero value is empty. It is not safe for concurrent use.
type Queue[T any] struct {
	ring       []T // Its length is a power of two.
	head, size int
}

// Len returns the number of values.
func (q *Queue[T]) Len() int { return q.size }

// At returns the place of the value i steps from the front, valid until the next Push or Pop.
func (q *Queue[T]) At(i int) *T { return &q.ring[(q.head+i)&(len(q.ring)-1)] }

// Push adds v at the back.
func (q *Queue[T]) Push(v T) {
	if q.size == len(q.ring) {
		q.grow()
	}
	*q.At(q.size) = v
	q.size++
}

// Pop removes the front value of a queue that is not empty.
func (q *Queue[T]) Pop() T {
	var zero T
	v := q.ring[q.head]
	q.ring[q.head] = zero
	q.head = (q.head + 1) & (len(q.ring) - 1)
	q.size--
	return v
}

// Shrink frees the ring of an empty queue that a backlog has made large.
func (q *Queue[T]) Shrink() {
	if q.size == 0 && len(q.ring) > keptSize {
		*q = Queue[T]{}
	}
}

func (q *Queue[T]) grow() {
	ring := make([]T, max(minSize, 2*len(q.ring)))
	n := copy(ring, q.ring[q.head:])
	copy(ring[n:], q.ring[:q.head])
	q.ring, q.head = ring, 0
}
