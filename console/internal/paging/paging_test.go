package paging_test

import (
	"errors"
	"iter"
	"math/bits"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-go/reprise/console/internal/paging"
)

type item = paging.Item[struct{}]

// store has IDs in order, and counts the reads and the items that it is asked for.
type store struct {
	ids          []uint64
	reads, items int
}

func (s *store) read(first, last uint64) iter.Seq2[item, error] {
	return func(yield func(item, error) bool) {
		s.reads++
		for i, _ := slices.BinarySearch(s.ids, first); i < len(s.ids) && s.ids[i] <= last; i++ {
			if s.items++; !yield(item{ID: s.ids[i]}, nil) {
				return
			}
		}
	}
}

func idsOf(items []item) (ids []uint64) {
	for _, i := range items {
		ids = append(ids, i.ID)
	}
	return ids
}

func TestAPageIsFoundInFewReadsWhateverTheGaps(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var s store
		var end uint64
		for range rapid.IntRange(0, 6).Draw(t, "runs") {
			end += rapid.Uint64Range(0, 1<<40).Draw(t, "gap")
			step := rapid.Uint64Range(1, 1000).Draw(t, "step")
			for range rapid.IntRange(1, 5000).Draw(t, "length") {
				end += step
				s.ids = append(s.ids, end)
			}
		}
		n, edge := rapid.IntRange(1, 60).Draw(t, "n"), rapid.Uint64Range(0, 2*end+1).Draw(t, "edge")
		split, _ := slices.BinarySearch(s.ids, edge+1)

		down, err := paging.Down(s.read, edge, n)
		require.NoError(t, err)
		assert.True(t, slices.Equal(s.ids[max(split-n, 0):split], idsOf(down)))
		// The span grows fourfold with each read, and then halves with each.
		mostReads := bits.Len64(edge)*3/2 + 2
		assert.LessOrEqual(t, s.reads, mostReads)
		assert.LessOrEqual(t, s.items, mostReads*2*n)

		up, err := paging.Up(s.read, edge+1, end, n)
		require.NoError(t, err)
		assert.True(t, slices.Equal(s.ids[split:min(split+n, len(s.ids))], idsOf(up)))
	})
}

func TestTheNewestPageOfAStoreWithoutGapsTakesOneRead(t *testing.T) {
	t.Parallel()
	var s store
	for id := range uint64(10_000) {
		s.ids = append(s.ids, id+1)
	}
	_, err := paging.Down(s.read, 10_000, 50)
	require.NoError(t, err)
	assert.Equal(t, []int{1, 50}, []int{s.reads, s.items})
}

func TestAnErrorGivesNoPartOfAPage(t *testing.T) {
	t.Parallel()
	broken := errors.New("broken")
	items, err := paging.Down(func(first, _ uint64) iter.Seq2[item, error] {
		return func(yield func(item, error) bool) { _ = yield(item{ID: first}, nil) && yield(item{}, broken) }
	}, 100, 10)
	assert.ErrorIs(t, err, broken)
	assert.Empty(t, items)
}
