package conn

import (
	"maps"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestPendingRequestsBehaveAsAMap(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var table pendingRequests
		var lastID uint64
		model := map[uint64]pendingRequest{}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				for range rapid.IntRange(1, 2*pageSize).Draw(t, "count") {
					lastID++
					model[lastID] = pendingRequest{new(Call), strconv.FormatUint(lastID, 10)}
					table.add(lastID, model[lastID])
				}
			},
			"take": func(t *rapid.T) {
				from := rapid.Uint64Range(0, lastID+1).Draw(t, "from")
				for i := range rapid.Uint64Range(1, 4*pageSize).Draw(t, "count") {
					want, wanted := model[from+i]
					delete(model, from+i)
					got, found := table.take(from + i)
					require.Equal(t, wanted, found)
					require.Equal(t, want.subject, got.subject)
				}
			},
			"": func(t *rapid.T) {
				require.True(t, maps.Equal(model, maps.Collect(table.all())))
				require.Equal(t, len(model), table.count)
				require.LessOrEqual(t, len(table.pages), len(model)+1, "an empty page is not kept")
			},
		})
	})
}
