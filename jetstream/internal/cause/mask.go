// Package cause groups errors by their cause: the error's text, with the parts that vary from one
// message to the next masked out.
package cause

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	noError = "(no error)"
	// A cause of more than longestCause bytes has its middle cut out. Up to longestTail bytes of
	// its end are kept, because Go puts the innermost error there.
	longestCause, longestTail = 300, 140
	ellipsis                  = " … "
)

// Of returns the cause of an error: its text on one line of at most 300 bytes, with a * for each
// part that varies. Status and error codes are kept. Of is idempotent: Of(Of(s)) == Of(s).
func Of(errorText string) string {
	// Masking or cutting gives words new neighbours, which can cause more masking, so repeat until
	// nothing changes. Each round removes something, and all rounds but the first work on at most
	// 300 bytes.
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
