package queue

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestQueueActsAsASlice(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var q Queue[int]
		var model []int
		next := 0
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				for range rapid.IntRange(1, 20).Draw(t, "count") {
					next++
					q.Push(next)
					model = append(model, next)
				}
			},
			"pop": func(t *rapid.T) {
				for range rapid.IntRange(0, len(model)).Draw(t, "count") {
					front := q.At(0)
					require.Equal(t, model[0], q.Pop())
					require.Zero(t, *front, "the ring keeps nothing alive")
					model = model[1:]
				}
			},
			"": func(t *rapid.T) {
				require.Equal(t, len(model), q.Len())
				for i, want := range model {
					require.Equal(t, want, *q.At(i))
				}
			},
		})
	})
}

func TestShrinkFreesOnlyAnEmptyBacklog(t *testing.T) {
	t.Parallel()
	for backlog, ringAfter := range map[int]int{keptSize: keptSize, keptSize + 1: 0} {
		var q Queue[int]
		for i := range backlog {
			q.Push(i)
		}
		for i := range backlog {
			require.Equal(t, i, q.Pop())
			q.Shrink()
		}
		require.Len(t, q.ring, ringAfter)
	}
}
