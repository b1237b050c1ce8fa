// Package cause groups errors by what they have in common.
package cause

import "strings"

// Of returns an error's text on one line, with a * for each word that has a digit.
func Of(errorText string) string {
	words := strings.Fields(errorText)
	for i, word := range words {
		if strings.ContainsAny(word, "0123456789") {
			words[i] = "*"
		}
	}
	if len(words) == 0 {
		return "(no error)"
	}
	return strings.Join(words, " ")
}
