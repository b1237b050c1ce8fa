package show

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"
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
	assert.Equal(t, `é\x1…`, Cut("é\x1b[2J", 5))
	assert.Equal(t, "one two\n  three\n  \\a", Wrap("one two three \a", "  ", 9))
}

func TestAnyBytesComeOutHarmless(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		line := Line(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")) + rapid.String().Draw(t, "text"))
		require.True(t, utf8.ValidString(line))
		require.False(t, strings.ContainsFunc(line, steers))
	})
}

func TestJSONKeepsTextAndHoldsNoControl(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		items := rapid.SliceOf(rapid.StringOf(rapid.RuneFrom([]rune("a\"\\\n\x1b\x7f\u009b\u202e\u2028😀")))).Draw(t, "items")
		var out strings.Builder
		array := JSONArray[string]{To: &out}
		for _, item := range items {
			require.NoError(t, array.Add(item))
		}
		require.NoError(t, array.End())
		require.False(t, strings.ContainsAny(out.String(), "\x1b\x7f\u009b\u202e\u2028"))
		var back []string
		require.NoError(t, json.Unmarshal([]byte(out.String()), &back))
		require.Equal(t, append([]string{}, items...), back)
	})
}

func TestDurations(t *testing.T) {
	t.Parallel()
	for text, d := range map[string]time.Duration{
		"0s": 0, "250ms": 250 * time.Millisecond, "1.5s": 1500 * time.Millisecond, "1m": time.Minute,
		"1h1s": time.Hour + time.Second, "1d2h": 26 * time.Hour, "7d": 7 * day,
	} {
		assert.Equal(t, text, Duration(d))
		parsed, err := ParseDuration(text)
		require.NoError(t, err)
		assert.Equal(t, d, parsed)
	}
	for _, text := range []string{"", "5", "-1s", "-1d", "d", "NaNd", "1e9d", "106751d24h", "1h2d", "1,5s"} {
		_, err := ParseDuration(text)
		assert.ErrorIs(t, err, errDuration, text)
	}
	assert.Equal(t, "1d2h", Age(26*time.Hour+59*time.Minute))
	assert.Equal(t, "0s", Age(-time.Minute))
}

func TestTableAlignsEscapesAndFits(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	table := Table{Columns: []Column{{Title: "N", Right: true}, {Title: "NAME"}, {Title: "NOTE"}}, Fit: 28}
	table.Add("10", "é\n", "short")
	require.NoError(t, table.Flush(&out))
	table.Add("2", "b", "a note that is far too long for the row")
	require.NoError(t, table.Flush(&out))
	assert.Equal(t, " N  NAME  NOTE\n10  é\\n   short\n 2  b     a note that is fa…\n", out.String())
}

func TestProgressForecastsAndOutgrowsItsTotal(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		bar := NewProgress(&out, "Replaying", 4)
		bar.Step()
		time.Sleep(10 * time.Second)
		bar.Step()
		bar.Step()
		bar.Step()
		time.Sleep(time.Second)
		bar.Step()
		bar.Clear()
		assert.Equal(t, []string{
			"", "Replaying [------------------------] 0/4", "Replaying [############------------] 2/4, 11s left",
			"Replaying [########################] 4/4", "Replaying [########################] 5/5", "",
		}, strings.Split(out.String(), clearLine))
	})
}
