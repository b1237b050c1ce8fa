package pull

import "strings"

// IsRequestSubject reports whether a request to subject is a pull, under any API prefix.
// The message that answers one arrives under its own subject, not under the request's reply subject.
func IsRequestSubject(subject string) bool { return strings.Contains(subject, ".CONSUMER.MSG.NEXT.") }
