package natstest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVersionsCompareByNumber(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		version, minimum string
		below            bool
	}{
		{"2.10.27", "2.9", false},
		{"2.10.27", "2.11", true},
		{"2.12.0", "2.12", false},
		{"2.12.0-RC.1", "v2.12.0", false},
		{"2.12.9", "2.12.10", true},
		{"3.0.0", "2.15.3", false},
	} {
		below, err := isBelow(c.version, c.minimum)
		require.NoError(t, err)
		assert.Equal(t, c.below, below, "%s below %s", c.version, c.minimum)
	}
	for _, bad := range []string{"", "latest", "2.x", "2.12.1.4"} {
		_, err := isBelow("2.12.0", bad)
		assert.ErrorContains(t, err, "is not a version", bad)
	}
}
