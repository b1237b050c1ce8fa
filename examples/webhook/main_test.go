package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/natstest"
)

func TestShowEndsWithAReplay(t *testing.T) {
	natstest.SkipBelow(t, "2.12")
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	before, after, _ := strings.Cut(out.String(), "Dead letter 1: hooks.broken")
	for _, line := range []string{
		"hooks.healthy attempt 1: acked", "hooks.down    the breaker is open", "hooks.busy    attempt 1: snoozed for 1s",
		"hooks.busy    attempt 1: acked", "hooks.broken  attempt 1: dead-lettered",
	} {
		assert.Contains(t, before, line)
	}
	assert.Less(t, strings.Index(before, "hooks.healthy"), strings.Index(before, "hooks.slow"))
	assert.Equal(t, 10, strings.Count(before, "hooks.slow    attempt 1: acked"))
	assert.Contains(t, after, "hooks.broken  attempt 1: acked")
}
