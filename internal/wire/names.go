package wire

import (
	"fmt"
	"strings"
)

// CheckFilter checks a subject in which "*" and a final ">" may stand as
// wildcards. Publishing takes these too: the JetStream API carries filters
// inside its subjects.
func CheckFilter(s string) error {
	if s == "" {
		return fmt.Errorf("%w: it is empty", ErrInvalidSubject)
	}
	if len(s) > MaxSubjects {
		return badSubject(s, fmt.Sprintf("it is longer than %d bytes", MaxSubjects))
	}
	token := 0
	for i := range len(s) {
		switch c := s[i]; {
		case c > '.' && c != del:
		case c == '.':
			if i == token {
				return badSubject(s, "it has an empty token")
			}
			if i == token+1 && s[token] == '>' {
				return badSubject(s, `">" must be the last token`)
			}
			token = i + 1
		case isBlank(c):
			return badSubject(s, "it holds white space or a control character")
		}
	}
	if token == len(s) {
		return badSubject(s, "it has an empty token")
	}
	return nil
}

// CheckSubject checks a subject that must hold no wildcard.
func CheckSubject(s string) error {
	if err := CheckFilter(s); err != nil || s[len(s)-1] != '>' && strings.IndexByte(s, '*') < 0 {
		return err
	}
	for token := range strings.SplitSeq(s, ".") {
		if token == "*" || token == ">" {
			return badSubject(s, "a wildcard is not allowed here")
		}
	}
	return nil
}

// CheckPublish checks the subject of a publish and its reply subject, which may be empty.
func CheckPublish(subject, reply string) error {
	if err := CheckFilter(subject); err != nil || reply == "" {
		return err
	}
	if err := CheckSubject(reply); err != nil {
		return fmt.Errorf("%w (the reply subject)", err)
	}
	return CheckLine(subject, len(reply))
}

// CheckSubscribe checks the subject of a subscription and its queue, which may be empty.
func CheckSubscribe(subject, queue string) error {
	if err := CheckFilter(subject); err != nil || queue == "" {
		return err
	}
	if err := checkWord("queue", queue, "*>"); err != nil {
		return err
	}
	return CheckLine(subject, len(queue))
}

// CheckLine checks that a subject and extra more bytes fit on a control line.
func CheckLine(subject string, extra int) error {
	if len(subject)+extra > MaxSubjects {
		return badSubject(subject, fmt.Sprintf("with its reply subject or queue it is longer than %d bytes", MaxSubjects))
	}
	return nil
}

// CheckName checks a name that becomes one token of a subject and one folder on
// the server. The error calls it by kind, such as "stream".
func CheckName(kind, name string) error {
	return checkWord(kind, name, `.*>/\`)
}

func checkWord(kind, name, forbidden string) error {
	switch {
	case name == "":
		return fmt.Errorf("%w: the %s name is empty", ErrInvalidName, kind)
	case len(name) > MaxName:
		return fmt.Errorf("%w: %s %s is longer than %d bytes", ErrInvalidName, kind, excerpt(name), MaxName)
	}
	for i := range len(name) {
		if c := name[i]; isBlank(c) || strings.IndexByte(forbidden, c) >= 0 {
			return fmt.Errorf("%w: %s %s must not hold %q", ErrInvalidName, kind, excerpt(name), c)
		}
	}
	return nil
}

// CheckField checks one header field. The error leaves the value out, since it
// may be a secret.
func CheckField(key, value string) error {
	if key == "" {
		return fmt.Errorf("%w: the key is empty", ErrInvalidHeader)
	}
	for i := range len(key) {
		if c := key[i]; c <= ' ' || c >= del || c == ':' {
			return fmt.Errorf("%w: key %s must be printable ASCII with no space or colon", ErrInvalidHeader, excerpt(key))
		}
	}
	if strings.IndexByte(value, '\r') >= 0 || strings.IndexByte(value, '\n') >= 0 {
		return fmt.Errorf("%w: the value of %s holds a line break", ErrInvalidHeader, excerpt(key))
	}
	return nil
}

const del = 0x7f

func isBlank(c byte) bool { return c <= ' ' || c == del }

func badSubject(s, why string) error {
	return fmt.Errorf("%w %s: %s", ErrInvalidSubject, excerpt(s), why)
}

// excerpt quotes the start of s, so that an error stays short and printable.
func excerpt[T string | []byte](s T) string {
	const most = 64
	if len(s) > most {
		return fmt.Sprintf("%q...", string(s[:most]))
	}
	return fmt.Sprintf("%q", string(s))
}

// Covers reports whether a filter matches a subject, or every subject that another filter matches.
func Covers(filter, subject string) bool {
	for {
		want, filterRest, filterGoesOn := strings.Cut(filter, ".")
		token, subjectRest, subjectGoesOn := strings.Cut(subject, ".")
		switch {
		case want == ">":
			return true
		case token == ">", want != "*" && want != token:
			return false
		case !filterGoesOn || !subjectGoesOn:
			return filterGoesOn == subjectGoesOn
		}
		filter, subject = filterRest, subjectRest
	}
}
