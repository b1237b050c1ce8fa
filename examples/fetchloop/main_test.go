package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRun(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	assert.ElementsMatch(t, []string{
		"easy: shipped on attempt 1",
		"flaky: attempt 1 failed", "flaky: shipped on attempt 2",
		"hopeless: attempt 1 failed", "hopeless: attempt 2 failed", "hopeless: attempt 3 failed",
		"dead letter: hopeless, after 3 attempts: the warehouse does not answer",
	}, strings.Split(strings.TrimSpace(out.String()), "\n"))
}
