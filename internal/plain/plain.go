// Package plain formats text for a person, on a terminal or a page. It escapes the control characters
// in stored text, so that the text cannot manipulate the display.
package plain

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Steers reports whether r moves the cursor, begins an escape sequence, breaks the line or changes the
// direction in which the line is shown.
func Steers(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r)
	}
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Line returns s as one line that is safe to show. Control characters, and bytes that are not UTF-8,
// are escaped as in a Go string.
func Line(s string) string { return escape(s, "") }

// Block is Line for text that may keep its line feeds and tabs.
func Block(s string) string { return escape(s, "\n\t") }

func escape(s, keep string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r == utf8.RuneError || Steers(r) }) {
		return s
	}
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && size == 1 || Steers(r) && !strings.ContainsRune(keep, r) {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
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
