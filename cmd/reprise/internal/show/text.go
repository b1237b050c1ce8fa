// Package show formats text, tables, durations, JSON and progress bars for a terminal. It escapes
// stored text, so that the text cannot control the terminal.
package show

import (
	"strings"
	"unicode"

	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/reprise-go/reprise/internal/plain"
)

// Wrap is [plain.Line] broken to fit a width, between words where it can be, with an indent before
// each line but the first.
func Wrap(s, indent string, width int) string {
	lines := strings.Split(text.WrapSoft(plain.Line(s), max(width-len(indent), narrowest)), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return strings.Join(lines, "\n"+indent)
}

// Fit is [plain.Line] cut to a width, unless that is 0.
func Fit(s string, width int) string {
	if width == 0 {
		return plain.Line(s)
	}
	return cut(plain.Line(s), max(width, narrowest))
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
	case plain.Line(s) == s && !strings.Contains(s, "'"):
		return "'" + s + "'"
	}
	return "$'" + plain.Line(strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(s)) + "'"
}
