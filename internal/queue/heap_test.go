package queue

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestHeapAgreesWithASortedSlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var heap Heap[int64, int64]
		var sorted []int64
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				for _, rank := range rapid.SliceOf(rapid.Int64Range(-20, 20)).Draw(t, "ranks") {
					heap.Push(rank, -rank)
					sorted = append(sorted, rank)
				}
				slices.Sort(sorted)
			},
			"pop": func(t *rapid.T) {
				for range min(len(sorted), 5) {
					rank, value := heap.Pop()
					require.Equal(t, [2]int64{sorted[0], -sorted[0]}, [2]int64{rank, value})
					sorted = sorted[1:]
				}
			},
			"delete": func(t *rapid.T) {
				before, everyThird := len(sorted), func(n int64) bool { return n%3 == 0 }
				sorted = slices.DeleteFunc(sorted, everyThird)
				require.Equal(t, before-len(sorted), heap.DeleteFunc(everyThird))
			},
			"": func(t *rapid.T) { require.Equal(t, len(sorted), heap.Len()) },
		})
	})
}

func TestHeapShrinksAfterABacklog(t *testing.T) {
	var heap Heap[uint64, struct{}]
	for rank := range uint64(10 * keptSize) {
		heap.Push(rank, struct{}{})
	}
	for want := range uint64(10 * keptSize) {
		rank, _ := heap.Pop()
		require.Equal(t, want, rank)
	}
	require.LessOrEqual(t, cap(heap.items), keptSize)
}
