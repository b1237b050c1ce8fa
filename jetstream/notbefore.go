package jetstream

import (
	"fmt"
	"strings"
	"time"

	"github.com/reprise-go/reprise/msg"
)

const notBeforeHeader = "Reprise-Not-Before"

// NotBefore returns the message's [PublishOptions.NotBefore], or the zero time if it has none. It reads
// the header field Reprise-Not-Before, ignoring the case of its name. If there are several, it returns
// the latest time. It fails if a value is not a time in the form of RFC 3339.
func (m *Msg) NotBefore() (time.Time, error) {
	var latest time.Time
	for key, value := range m.Header().All() {
		if !strings.EqualFold(key, notBeforeHeader) {
			continue
		}
		at, err := time.Parse(time.RFC3339, value)
		if err != nil {
			return time.Time{}, fmt.Errorf("jetstream: the header field %s is %.100q, and must be a time such as 2030-01-31T08:00:00Z", notBeforeHeader, value)
		}
		if at.After(latest) {
			latest = at
		}
	}
	return latest, nil
}

func setNotBefore(h *msg.Header, at time.Time) error {
	if at.IsZero() {
		return nil
	}
	text, err := at.UTC().MarshalText()
	if err != nil {
		return fmt.Errorf("%w: NotBefore: %w", ErrInvalidConfig, err)
	}
	h.Set(notBeforeHeader, string(text))
	return nil
}
