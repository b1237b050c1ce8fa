package plain_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/plain"
)

// steering lists what a terminal or a browser acts on, without the tables that the package uses.
var steering = regexp.MustCompile(`[\x00-\x1f\x7f-\x{9f}\x{61c}\x{200e}\x{200f}\x{2028}-\x{202e}\x{2066}-\x{2069}]`)

func FuzzLineIsHarmlessAndLosesNothing(f *testing.F) {
	for _, text := range []string{"", `café "a\b"`, "a\r\n\tb\x1b[2J\x7f", "\u009b\u202e\u2028\u2029", "\xff\ufffd\xe2\x80"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		line := plain.Line(text)
		require.True(t, utf8.ValidString(line))
		require.False(t, steering.MatchString(line), "%q", line)
		if utf8.ValidString(text) && !steering.MatchString(text) {
			require.Equal(t, text, line)
		}

		// Once the text's own backslashes and quotes are escaped, the line is a Go string.
		quoted := `"` + plain.Line(strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)) + `"`
		unquoted, err := strconv.Unquote(quoted)
		require.NoError(t, err)
		require.Equal(t, text, unquoted)

		// Block differs from Line only in the line feeds and tabs that it keeps.
		block := plain.Block(text)
		require.Equal(t, line, strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace(block))
		require.Equal(t, strings.Count(text, "\n"), strings.Count(block, "\n"))
		require.Equal(t, strings.Count(text, "\t"), strings.Count(block, "\t"))
	})
}
