package show

import (
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestShellWords(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"acme-1": "acme-1", "": "''", "~": "'~'", `a * $b \`: `'a * $b \'`, `can't \`: `$'can\'t \\'`, "a\x1b\u202e": `$'a\x1b\u202e'`,
	} {
		assert.Equal(t, want, ShellWord(text))
	}
}

func TestWrapCountsColumns(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "one two three\n  four \\a 日本語の\n  日本語の 日本語\n  の", Wrap("one two three four \a 日本語の 日本語の 日本語 の", "  ", 18))
	assert.Equal(t, "one two", Wrap("one two", "    ", 2))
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
	assert.Equal(t, []string{"in 1m", "1m ago"}, []string{Relative(time.Minute), Relative(-time.Minute)})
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

func TestTableLinesUpWideCharacters(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	table := Table{Columns: []Column{{Title: "KEY"}, {Title: "N", Right: true}, {Title: "NOTE"}}, Fit: 27}
	table.Add("日本語", "1", "日本語の日本語の日本語の")
	table.Add("😀", "2", "")
	table.Add("e\u0301ที่", "3", strings.Repeat("e\u0301", 17))
	require.NoError(t, table.Flush(&out))
	assert.Equal(t, []string{
		"KEY     N  NOTE",
		"日本語  1  日本語の日本語…",
		"😀      2",
		"e\u0301ที่      3  " + strings.Repeat("e\u0301", 15) + "…",
		"",
	}, strings.Split(out.String(), "\n"))
}

func BenchmarkTable(b *testing.B) {
	table := Table{Columns: []Column{{Title: "ID", Right: true}, {Title: "AGE", Right: true}, {Title: "SUBJECT"}, {Title: "ERROR"}}, Fit: 80}
	for row := 1; b.Loop(); row++ {
		table.Add(strconv.Itoa(row), "1h4m", "orders.pay.eu", "post https://pay.example.com/charges: context deadline exceeded")
		if row%200 == 0 {
			require.NoError(b, table.Flush(io.Discard))
		}
	}
}

// frames returns what a bar has drawn in turn. The last is empty if the bar has been erased.
func frames(drawn string) []string {
	return slices.Compact(strings.Split(strings.NewReplacer("\n", "", "\r\x1b[K", "").Replace(drawn), "\x1b[A\x1b[K"))
}

func TestProgressForecastsAndOutgrowsItsTotal(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		bar := NewProgress(&out, 0, "Replaying", 4)
		bar.Step()
		bar.Step()
		time.Sleep(10 * time.Second)
		for range 3 {
			bar.Step()
		}
		bar.Clear()
		drawn := frames(out.String())
		assert.Contains(t, drawn, "Replaying [############------------] [2/4 in 9s; left: 9s]")
		assert.Contains(t, drawn[len(drawn)-2], "[5/5 in 10s]")
		assert.Empty(t, drawn[len(drawn)-1])
	})
}

func TestProgressThatEndsAtOnceLeavesNothing(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		NewProgress(&out, 12, "Purging", 1).Clear()
		assert.Equal(t, []string{"Purging [---", ""}, frames(out.String()))
	})
}
