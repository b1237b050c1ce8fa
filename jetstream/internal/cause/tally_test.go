package cause

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func at(second int) time.Time { return time.Unix(int64(second), 0) }

func TestATallyGroupsByCauseLargestFirst(t *testing.T) {
	var tally Tally
	assert.Empty(t, tally.Groups())
	tally.Add(1, "status 503", "mail", at(1))
	tally.Add(2, "order 7 not found", "mail", at(3))
	tally.Add(3, "order 8 not found", "billing", at(5))
	tally.Add(4, "order 9 not found", "mail", at(2))
	tally.Add(5, "status 404", "mail", at(6))

	assert.Equal(t, []*Group{
		{"order * not found", 3, at(2), at(5), []string{"billing", "mail"}, 3, "order 8 not found"},
		{"status 404", 1, at(6), at(6), []string{"mail"}, 5, "status 404"},
		{"status 503", 1, at(1), at(1), []string{"mail"}, 1, "status 503"},
	}, tally.Groups())
}

func TestASampleIsCutBetweenCharacters(t *testing.T) {
	var tally Tally
	tally.Add(1, strings.Repeat("語", longestSample), "C", at(1))
	sample := tally.Groups()[0].SampleError
	assert.InDelta(t, longestSample-1, len(sample), 1)
	assert.True(t, utf8.ValidString(sample))
}

func TestAFullTallyFoldsItsRarestCausesAndLosesNoFailure(t *testing.T) {
	var tally Tally
	const rare = 2 * maxGroups
	for i := range rare {
		tally.Add(1, fmt.Sprint("errno ", i), "C", at(i))
		tally.Add(2, "common", "C", at(i))
	}
	groups, total := tally.Groups(), 0
	for _, g := range groups {
		total += g.Count
	}
	require.LessOrEqual(t, len(groups), maxGroups+1)
	assert.Equal(t, 2*rare, total)
	assert.Equal(t, rare, groups[0].Count)
	assert.Equal(t, Others, groups[len(groups)-1].Cause)
}

func TestAMatcherTakesACauseOrAnError(t *testing.T) {
	for _, cause := range []string{"order *: status 503", "order 1: status 503"} {
		assert.True(t, Matcher(cause)("order 2: status 503"))
		assert.False(t, Matcher(cause)("order 2: status 404"))
	}
	assert.True(t, Matcher("")("any"))
	assert.True(t, Matcher(noError)(""))
}
