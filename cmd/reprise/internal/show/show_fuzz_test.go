package show_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/internal/plain"
)

func FuzzADurationIsReadAsItIsShown(f *testing.F) {
	for _, text := range []string{"0", "999us", "59.9996s", " 1h30m ", "-5m", "1.5d", "7d-1h", "NaNd", "106751d23h47m16s", "106751d24h", "2562047h"} {
		f.Add(text, uint16(7))
	}
	f.Fuzz(func(t *testing.T, text string, days uint16) {
		d, err := show.ParseDuration(text)

		// Go's own durations keep their meaning, and days before one add to it.
		if want, goErr := time.ParseDuration(text); goErr == nil {
			require.Equal(t, want >= 0, err == nil)
			require.Equal(t, max(want, 0), d)
			sum, err := show.ParseDuration(strconv.Itoa(int(days)) + "d" + text)
			wantSum := time.Duration(days)*24*time.Hour + want
			require.Equal(t, want >= 0 && wantSum >= 0, err == nil)
			if err == nil {
				require.Equal(t, wantSum, sum)
			}
		}
		if err != nil {
			return
		}
		require.GreaterOrEqual(t, d, time.Duration(0))
		again, err := show.ParseDuration(show.Duration(d))
		require.NoError(t, err)
		precision := time.Millisecond
		if d >= time.Minute {
			precision = time.Second
		}
		require.Less(t, (again - d).Abs(), precision)
	})
}

// unquoteWord reads one word as bash does, and fails for text that bash would split or expand.
func unquoteWord(t *testing.T, word string) string {
	t.Helper()
	if !strings.HasSuffix(word, "'") {
		require.NotEmpty(t, word)
		require.False(t, strings.ContainsAny(word, " !\"#$&'()*;<=>?[\\]^`{|}~"), word)
		return word
	}
	opening, rest, _ := strings.Cut(word[:len(word)-1], "'")
	if opening == "" {
		require.NotContains(t, rest, "'")
		return rest
	}
	require.Equal(t, "$", opening)
	var text []byte
	for rest != "" {
		r, multibyte, tail, err := strconv.UnquoteChar(rest, '\'')
		require.NoError(t, err, word)
		if rest = tail; multibyte {
			text = utf8.AppendRune(text, r)
		} else {
			text = append(text, byte(r))
		}
	}
	return string(text)
}

func FuzzStoredTextCannotSteerATerminalOrAShell(f *testing.F) {
	for _, text := range []string{"", "acme", "a b;$(c)", `it's \`, "\x1b[2J\r\n\u009b\u202e\x7f", "\xff漢字 " + strings.Repeat("wide", 20)} {
		f.Add(text, uint8(30))
	}
	f.Fuzz(func(t *testing.T, text string, width uint8) {
		var encoded strings.Builder
		require.NoError(t, show.JSON(&encoded, text))
		word := show.ShellWord(text)
		lines := strings.Split(show.Wrap(text, "  ", int(width)), "\n")
		for _, line := range append(lines, word, show.Fit(text, int(width)), strings.TrimSuffix(encoded.String(), "\n")) {
			require.Equal(t, plain.Line(line), line)
		}

		require.Equal(t, text, unquoteWord(t, word))
		var decoded string
		require.NoError(t, json.Unmarshal([]byte(encoded.String()), &decoded))
		require.Equal(t, string([]rune(text)), decoded) // JSON replaces each byte that is not UTF-8.
	})
}
