package plain

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestControlsAreEscaped(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"plain é 日本 \\ \" \ufffd":    "plain é 日本 \\ \" \ufffd",
		"\x1b[2J\a\x00\x7f":          `\x1b[2J\a\x00\x7f`,
		"a\r\nb\tc":                  `a\r\nb\tc`,
		"C1 \u009b\u0085":            `C1 \u009b\u0085`,
		"bytes \x9b\xff":             `bytes \x9b\xff`,
		"\u202e\u2066\u200f\u061c":   `\u202e\u2066\u200f\u061c`,
		"line\u2028paragraph\u2029.": `line\u2028paragraph\u2029.`,
	} {
		assert.Equal(t, want, Line(text))
	}
	assert.Equal(t, "a\\r\nb\tc\\x1b", Block("a\r\nb\tc\x1b"))
}

func TestPlurals(t *testing.T) {
	t.Parallel()
	assert.Equal(t, []string{"1 retry", "2 retries", "0 keys"}, []string{Count(1, "retry"), Count(2, "retry"), Count(0, "key")})
}

func TestAnyBytesComeOutHarmless(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		line := Line(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")) + rapid.String().Draw(t, "text"))
		require.True(t, utf8.ValidString(line))
		require.False(t, strings.ContainsFunc(line, Steers))
	})
}
