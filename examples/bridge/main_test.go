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
	assert.Equal(t, `order 7: attempt 1 failed
order 7: attempt 2 failed
order 7: shipped on attempt 3
a late NAK is refused: ack: the message has had its final ack
`, out.String())
}
