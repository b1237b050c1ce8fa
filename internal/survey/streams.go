package survey

import (
	"strings"

	"github.com/reprise-go/reprise/jetstream"
)

// These begin the subjects of every retry stream and dead-letter stream, as docs/stored-formats.md specifies.
const retrySubjects, letterSubjects = "$REPRISE.RETRY.", "$REPRISE.DEAD."

// SourceOf returns the stream whose retries or dead letters a stream holds, if it is one of those.
func SourceOf(cfg *jetstream.StreamConfig) (source string, ok bool) {
	for _, subject := range cfg.Subjects {
		for _, prefix := range []string{retrySubjects, letterSubjects} {
			if rest, ours := strings.CutPrefix(subject, prefix); ours {
				source, _, ok = strings.Cut(rest, ".")
				return source, ok
			}
		}
	}
	return "", false
}
