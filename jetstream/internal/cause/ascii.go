package cause

import "strings"

func isDigit(c byte) bool        { return '0' <= c && c <= '9' }
func isLower(c byte) bool        { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool        { return 'A' <= c && c <= 'Z' }
func isLetter(c byte) bool       { return isLower(c) || isUpper(c) }
func isAlphanumeric(c byte) bool { return isLetter(c) || isDigit(c) }
func isHex(c byte) bool          { return isDigit(c) || 'a' <= toLower(c) && toLower(c) <= 'f' }

func toLower(c byte) byte {
	if isUpper(c) {
		return c + 'a' - 'A'
	}
	return c
}

// span returns how many bytes at the start of text satisfy is.
func span(text string, is func(byte) bool) (n int) {
	for n < len(text) && is(text[n]) {
		n++
	}
	return n
}

func has(text string, is func(byte) bool) bool {
	for i := range len(text) {
		if is(text[i]) {
			return true
		}
	}
	return false
}

func hasDigit(text string) bool { return has(text, isDigit) }

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

func hasSuffixFold(text, suffix string) bool {
	return len(text) >= len(suffix) && strings.EqualFold(text[len(text)-len(suffix):], suffix)
}

// vocabulary is a set of words in lower case, without - and _. Words are indexed by the low five
// bits of their first byte, which are the same for both cases of a letter. So most lookups compare
// few words or none.
type vocabulary [32][]string

func newVocabulary(words string) *vocabulary {
	v := new(vocabulary)
	for word := range strings.FieldsSeq(words) {
		v[word[0]%32] = append(v[word[0]%32], word)
	}
	return v
}

// has reports whether word is in the set. It ignores case, - and _, so "status_code" and
// "StatusCode" are the same word.
func (v *vocabulary) has(word string) bool {
	if word == "" {
		return false
	}
	for _, known := range v[word[0]%32] {
		if spells(word, known) {
			return true
		}
	}
	return false
}

func spells(word, known string) bool {
	n := 0
	for i := range len(word) {
		if c := toLower(word[i]); n < len(known) && c == known[n] {
			n++
		} else if c != '-' && c != '_' {
			return false
		}
	}
	return n == len(known)
}
