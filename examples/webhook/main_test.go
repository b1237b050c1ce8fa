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
		"hooks.healthy attempt 1: acked", "hooks.flaky   attempt 3: acked", "hooks.busy    attempt 1: parked for 1s",
		"hooks.busy    attempt 2: acked", "hooks.broken  attempt 1: dead-lettered",
	} {
		assert.Contains(t, before, line)
	}
	assert.Contains(t, after, "hooks.broken  attempt 1: acked")
}
