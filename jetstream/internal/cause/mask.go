// Package cause groups errors by what they have in common.
package cause

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	noError = "(no error)"
	// A cause of more than longestCause bytes loses its middle. Its end, where Go puts the
	// innermost error, keeps up to longestTail.
	longestCause, longestTail = 300, 140
	ellipsis                  = " … "
)

// Of returns the cause of an error: its text on one line of at most 300 bytes, with a * for each
// part that varies. Status and error codes stay. The cause of a cause is that cause.
func Of(errorText string) string {
	// A mask or a cut gives words new neighbours, for which they may be masked in turn. Each
	// round takes something away, and all but the first work on 300 bytes at most.
	text := oneLine(errorText)
	for {
		masked := shorten(mask(text))
		if masked == text {
			break
		}
		text = masked
	}
	if text == "" {
		return noError
	}
	return text
}

// oneLine puts single spaces between the words of a text, and a mask for bytes that are not UTF-8.
func oneLine(text string) string {
	plain := !strings.HasPrefix(text, " ") && !strings.HasSuffix(text, " ") && !strings.Contains(text, "  ")
	for i := 0; plain && i < len(text); i++ {
		plain = ' ' <= text[i] && text[i] <= '~'
	}
	if plain {
		return text
	}
	isBlank := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "*"), isBlank), " ")
}

// shorten cuts the middle out of a long text, between words if it has any there.
func shorten(text string) string {
	if len(text) <= longestCause {
		return text
	}
	const longestWord = 40
	end, start := longestCause-longestTail-len(ellipsis), len(text)-longestTail
	if i := strings.LastIndexByte(text[end-longestWord:end+1], ' '); i >= 0 {
		end += i - longestWord
	}
	if i := strings.IndexByte(text[start-1:start+longestWord], ' '); i >= 0 {
		start += i
	}
	for !utf8.RuneStart(text[end]) {
		end--
	}
	for !utf8.RuneStart(text[start]) {
		start++
	}
	return strings.TrimSpace(text[:end]) + ellipsis + strings.TrimSpace(text[start:])
}
