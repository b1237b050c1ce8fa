package cause

import "strings"

var (
	units = newVocabulary(`
		b byte bytes kb mb gb tb kib mib gib tib ns µs ms s sec secs min mins
		millisecond milliseconds second seconds minute minutes hour hours day days week weeks`)
	zones    = newVocabulary("am pm utc gmt bst cet cest eet eest msk ist jst kst aest aedt est edt cst cdt mst mdt pst pdt")
	calendar = newVocabulary(`
		jan feb mar apr may jun jul aug sep sept oct nov dec
		january february march april june july august september october november december
		mon tue wed thu fri sat sun monday tuesday wednesday thursday friday saturday sunday`)
)

// isPartOfValue reports whether a word belongs to the number beside it: a unit, a time zone, a
// month or a weekday.
func (s *scanner) isPartOfValue(term, after string) bool {
	followsValue := s.last == "*" && s.gap() == " "
	switch {
	case followsValue && units.has(term):
		return true
	case !isUpper(term[0]):
		return false
	case !calendar.has(term):
		return followsValue && zones.has(term)
	}
	after = strings.TrimPrefix(strings.TrimPrefix(after, ","), " ")
	return followsValue || after != "" && isDigit(after[0]) || calendar.has(after[:span(after, isLetter)])
}
