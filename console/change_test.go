package console

import (
	"net/http"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheLogOfChangesIsBoundedAndKeepsThoseThatRun(t *testing.T) {
	t.Parallel()
	var log changeLog
	add := func(id, key string) (*change, error) {
		return log.add(&change{id: id, spec: &changeSpec{Key: key}, over: make(chan struct{})})
	}
	for i := range changesAtOnce {
		_, err := add("replay "+strconv.Itoa(i), "")
		require.NoError(t, err)
	}
	_, err := add("one too many", "")
	require.Error(t, err)
	assert.Equal(t, http.StatusTooManyRequests, refusalOf(err).Status)

	for i := range 2 * changesKept {
		pause, err := add("pause "+strconv.Itoa(i), "key")
		require.NoError(t, err, "replays hold up no pause")
		close(pause.over)
	}
	all := log.newestFirst()
	require.Len(t, all, changesKept)
	assert.Equal(t, []string{"pause 199", "replay 0"}, []string{all[0].id, all[changesKept-1].id})
}
