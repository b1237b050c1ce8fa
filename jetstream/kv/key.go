package kv

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

func isToken(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return !bucket.IsNameChar(r) && r != '/' && r != '=' })
}

func checkKey(key string) error {
	for token := range strings.SplitSeq(key, ".") {
		if !isToken(token) {
			return fmt.Errorf(`%w %q: it must be letters, digits, "-_/=" and single inner dots`, ErrInvalidKey, key)
		}
	}
	return nil
}

func checkFilter(filter string) error {
	tokens := strings.Split(filter, ".")
	for i, token := range tokens {
		if wildcard := token == "*" || token == ">" && i == len(tokens)-1; !wildcard && !isToken(token) {
			return fmt.Errorf(`%w %q: a filter is a key in which "*" may stand for a token, and a final ">" for the rest`, ErrInvalidKey, filter)
		}
	}
	return nil
}

// filterSubjects returns the subjects for some key filters. No filter means all keys. It drops a
// filter that another one covers, because the server refuses such overlaps.
func filterSubjects(prefix string, filters []string) ([]string, error) {
	if len(filters) == 0 {
		return []string{prefix + ">"}, nil
	}
	var subjects []string
	for _, filter := range filters {
		if err := checkFilter(filter); err != nil {
			return nil, err
		}
		subject := prefix + filter
		if !slices.ContainsFunc(subjects, func(kept string) bool { return covers(kept, subject) }) {
			subjects = append(slices.DeleteFunc(subjects, func(kept string) bool { return covers(subject, kept) }), subject)
		}
	}
	return subjects, nil
}

// covers reports whether wide matches all that narrow does.
func covers(wide, narrow string) bool {
	for wide != "" && narrow != "" {
		var w, n string
		w, wide, _ = strings.Cut(wide, ".")
		n, narrow, _ = strings.Cut(narrow, ".")
		if w == ">" {
			return true
		}
		if n == ">" || w != "*" && w != n {
			return false
		}
	}
	return wide == narrow
}
