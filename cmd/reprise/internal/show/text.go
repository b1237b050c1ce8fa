// Package show puts text, tables, durations, JSON and progress before a person.
// Stored text passes through it as text: it cannot steer a terminal.
package show

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/jedib0t/go-pretty/v6/text"
)

// steers reports a character that moves the cursor, begins an escape sequence, breaks
// the line or changes the order in which the line is shown.
func steers(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r)
	}
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Line returns s as one harmless line. Controls, and bytes that are not UTF-8, are
// written as in a Go string.
func Line(s string) string { return escape(s, "") }

// Block is Line for text that may keep its line feeds and tabs.
func Block(s string) string { return escape(s, "\n\t") }

func escape(s, keep string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r == utf8.RuneError || steers(r) }) {
		return s
	}
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && size == 1 || steers(r) && !strings.ContainsRune(keep, r) {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// Wrap is Line broken to fit a width, between words where it can be, with an indent before
// each line but the first.
func Wrap(s, indent string, width int) string {
	lines := strings.Split(text.WrapSoft(Line(s), max(width-len(indent), narrowest)), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return strings.Join(lines, "\n"+indent)
}

// Fit is Line cut to a width, unless that is 0.
func Fit(s string, width int) string {
	if width == 0 {
		return Line(s)
	}
	return cut(Line(s), max(width, narrowest))
}

// ShellWord returns s as one harmless word, to be pasted into bash or zsh: bare or in
// single quotes where that will do, and otherwise as $'...' with escapes.
func ShellWord(s string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-./:", r)
	}
	switch {
	case s != "" && !strings.ContainsFunc(s, special):
		return s
	case Line(s) == s && !strings.Contains(s, "'"):
		return "'" + s + "'"
	}
	return "$'" + Line(strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(s)) + "'"
}

// Count returns a number with its noun, which has a regular plural.
func Count[N int | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	if stem, ok := strings.CutSuffix(noun, "y"); ok && strings.TrimRight(stem, "aeiou") == stem {
		noun = stem + "ie"
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
