package acking

// timerQueue is a binary heap with the soonest timer first. Package container/heap
// would allocate for each timer.
type timerQueue []timer

func (q *timerQueue) push(t *timer) {
	*q = push(*q, t)
	heap, i := *q, len(*q)-1
	for ; i > 0 && heap[(i-1)/2].due > t.due; i = (i - 1) / 2 {
		heap[i] = heap[(i-1)/2]
	}
	heap[i] = *t
}

func (q *timerQueue) pop() timer {
	heap, n := *q, len(*q)-1
	soonest, last, i := heap[0], heap[n], 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && heap[child+1].due < heap[child].due {
			child++
		}
		if heap[child].due >= last.due {
			break
		}
		heap[i], i = heap[child], child
	}
	heap[i] = last
	heap[n], *q = timer{}, heap[:n]
	return soonest
}
