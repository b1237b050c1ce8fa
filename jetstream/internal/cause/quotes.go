package cause

import "strings"

// quotes are the pairs of quotation marks. The first pair is for JSON inside a quoted string.
var quotes = [...]struct{ open, close string }{{`\"`, `\"`}, {`"`, `"`}, {`'`, `'`}, {"`", "`"}, {"“", "”"}, {"‘", "’"}, {"«", "»"}}

var (
	// schemaWords precede a quoted name that belongs to the program, not to a customer's data.
	schemaWords = newVocabulary("column constraint relation table index field property attribute parameter param header method function scheme tag")
	// messageKeys are keys whose values say what went wrong, and so are not masked.
	messageKeys = newVocabulary("error err errors errortype message msg errormessage errordescription description desc detail title reason code type declinecode")
)

// quotation reads the quotation that starts at the next byte, if one does. It masks a
// value, and reads anything else like the text around it.
func (s *scanner) quotation() bool {
	if isAlphanumeric(s.before()) { // An apostrophe.
		return false
	}
	for i := range quotes {
		q := &quotes[i]
		if q.open[0] != s.text[s.at] {
			continue
		}
		inner, found := strings.CutPrefix(s.rest(s.at), q.open)
		if !found || s.unclosed&(1<<i) != 0 {
			continue
		}
		n := closingMark(inner, q.close)
		switch {
		case n < 0:
			s.unclosed |= 1 << i
			return false
		case s.isValue(inner[:n], inner[n+len(q.close):]):
			s.mask(len(q.open) + n + len(q.close))
		default:
			end, unclosed := s.end, s.unclosed
			s.at += len(q.open)
			s.end = s.at + n
			s.scan()
			s.at, s.end, s.unclosed = s.end+len(q.close), end, unclosed
		}
		return true
	}
	return false
}

// closingMark returns the index of the first mark that is neither escaped nor within a word, or -1.
func closingMark(text, mark string) int {
	for i := 0; i < len(text); i++ {
		if text[i] == mark[0] && strings.HasPrefix(text[i:], mark) && letterLength(text[i+len(mark):]) == 0 {
			return i
		} else if text[i] == '\\' {
			i++
		}
	}
	return -1
}

// isValue reports whether a quoted text is data, which varies.
func (s *scanner) isValue(quoted, after string) bool {
	gap := strings.TrimRight(s.gap(), " ")
	isKey := strings.HasPrefix(after, ":") && (strings.HasSuffix(gap, "{") || strings.HasSuffix(gap, ","))
	isJSON := strings.HasPrefix(quoted, "{") || strings.HasPrefix(quoted, "[{")
	isURL := strings.HasPrefix(quoted[span(quoted, isLower):], "://")
	if isKey || isJSON || isURL || isConstant(quoted) || isStatusLine(quoted) {
		return false
	}
	if span(gap, joinsLabel) < len(gap) {
		return true
	}
	isKeyName := s.last == "key" && s.beforeLast == "for" // As MySQL names an index.
	return !isKeyName && !schemaWords.has(s.last) && !messageKeys.has(s.last) && s.label() != code
}

// isConstant reports whether text looks like a constant, such as RATE_LIMITED or
// NoSuchKeyException.
func isConstant(text string) bool {
	if span(text, func(c byte) bool { return isLetter(c) || c == '_' }) < len(text) || varies(text) {
		return false
	}
	return !has(text, isLower) && strings.Contains(text, "_") || strings.HasSuffix(text, "Exception") || strings.HasSuffix(text, "Error")
}
