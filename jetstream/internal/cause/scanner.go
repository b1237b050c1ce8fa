package cause

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// scanner reads a line once, from left to right. It splits the line into terms, such as "timeout",
// "ord-123" and "10.0.0.1", and the punctuation between them.
type scanner struct {
	text string
	// at is the index of the next byte to read. end is the end of the text, or of the quotation
	// that is being read.
	at, end int

	// out is the output for text[:copied]. copied is the end of the last masked part.
	out    []byte
	copied int

	// last and beforeLast are the latest terms, or "*" for masks. The last ended at lastEnd.
	last, beforeLast string
	lastEnd          int

	// unclosed has a bit for each of the quotes whose closing mark does not come before end.
	unclosed uint8
	// comparing is true once the text has "expected" a quantity. A later "got 404" is then a
	// quantity too, not a status.
	comparing bool
}

// mask replaces the variable parts of a line.
func mask(text string) string {
	s := scanner{text: text, end: len(text)}
	s.scan()
	if s.out == nil {
		return text
	}
	return string(append(s.out, text[s.copied:]...))
}

func (s *scanner) scan() {
	for s.at < s.end {
		switch c := s.text[s.at]; {
		case c == ' ', c == ',':
			s.at++
		case c == '*':
			s.mask(1)
		case isLower(c) && s.plainWord():
		default:
			s.other()
		}
	}
}

// plainWord passes over a short word in lower case that stands by itself, as most of a text does.
func (s *scanner) plainWord() bool {
	rest := s.rest(s.at)
	n := span(rest, isLower)
	after := strings.TrimPrefix(rest[n:], ":")
	if n >= shortestRandom || after != "" && after[0] != ' ' || s.last == "*" && units.has(rest[:n]) {
		return false
	}
	s.keep(n)
	return true
}

// other reads a value, a term, a quotation or one mark of punctuation.
func (s *scanner) other() {
	switch rest := s.rest(s.at); {
	case s.maskIf(variableLength(rest, s.before())), s.maskIf(s.idValueLength()):
	case startsTerm(rest):
		s.term(rest[:termLength(rest)])
	case s.urlPart(), s.quotation():
	default:
		_, size := utf8.DecodeRuneInString(rest)
		s.at += size
	}
}

// rest returns the text from a position on.
func (s *scanner) rest(from int) string { return s.text[from:s.end] }

// before returns the byte before the next, or a space at the start.
func (s *scanner) before() byte {
	if s.at == 0 {
		return ' '
	}
	return s.text[s.at-1]
}

// gap returns the punctuation since the last term, or at most its last few bytes.
func (s *scanner) gap() string {
	const longest = 8
	return s.text[max(s.lastEnd, s.at-longest):s.at]
}

// keep passes over a term of n bytes.
func (s *scanner) keep(n int) { s.advance(n, s.text[s.at:s.at+n]) }

// mask replaces the next n bytes with a *. Two masks with only a separator between them become one.
func (s *scanner) mask(n int) {
	if s.out == nil {
		s.out = make([]byte, 0, len(s.text))
	}
	if between := s.text[s.copied:s.at]; s.copied == 0 || !isSeparator(between) {
		s.out = append(append(s.out, between...), '*')
	}
	s.copied = s.at + n
	s.advance(n, "*")
}

// maskIf masks the next n bytes if n is above 0, and reports whether it did.
func (s *scanner) maskIf(n int) bool {
	if n > 0 {
		s.mask(n)
	}
	return n > 0
}

func (s *scanner) advance(n int, term string) {
	s.at += n
	s.beforeLast, s.last, s.lastEnd = s.last, term, s.at
}

// isSeparator reports whether punctuation joins the parts of one value, or the values of a list.
func isSeparator(between string) bool {
	switch between {
	case "", " ", ",", ", ", ".", ":", "/", "-", "+", "->", " -> ":
		return true
	}
	return false
}

// term keeps a term, or masks it or those of its dotted pieces that vary.
func (s *scanner) term(term string) {
	after := s.rest(s.at + len(term))
	switch {
	case isAddress(term, after), s.isPartOfValue(term, after):
		s.mask(len(term))
	case hasDigit(term) && s.isCode(term, after):
		s.keep(len(term))
	default:
		s.comparing = s.comparing || isDigit(term[0]) && expectations.has(s.last)
		for more := true; more; {
			var piece string
			if piece, term, more = strings.Cut(term, "."); varies(piece) {
				s.mask(len(piece))
			} else {
				s.keep(len(piece))
			}
			if more {
				s.at++
			}
		}
	}
}

// startsTerm reports whether a text starts with a letter or a digit, perhaps after a sign or the dashes of a flag.
func startsTerm(text string) bool {
	const mostSigns = 4
	signs := span(text[:min(len(text), mostSigns)], func(c byte) bool { return c == '+' || c == '-' || c == '_' })
	return letterLength(text[signs:]) > 0
}

// termLength returns the length of the term that text starts with. A term has letters, digits, -
// and _. It also has any of . + @ that is followed by more of the term.
func termLength(text string) (n int) {
	for n < len(text) {
		if isAlphanumeric(text[n]) {
			n++
			continue
		}
		switch c, size := text[n], letterLength(text[n:]); {
		case size > 0:
			n += size
		case c == '_', c == '-' && !strings.HasPrefix(text[n:], "->"), (c == '.' || c == '+' || c == '@') && startsTerm(text[n+1:]):
			n++
		default:
			return n
		}
	}
	return n
}

// letterLength returns the size of the letter or digit that a text starts with, or 0.
// The scripts that put no spaces between their words count as punctuation.
func letterLength(text string) int {
	switch {
	case text == "":
		return 0
	case isAlphanumeric(text[0]):
		return 1
	case text[0] < utf8.RuneSelf:
		return 0
	}
	if r, size := utf8.DecodeRuneInString(text); size == 2 && unicode.IsLetter(r) {
		return size
	}
	return 0
}
