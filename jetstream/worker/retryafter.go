package worker

import (
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/reprise-go/reprise/ack"
)

var decimal = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)$`)

// ParseRetryAfter reads the value of an HTTP Retry-After header as a delay for [ack.RetryAfter] or
// [ack.Snooze]. The value is a date, or a number of seconds such as "120" or "0.75". For anything else
// ok is false. A date in the past gives 0.
//
// The delay can be as long as [ack.MaxDelay], so set a bound of your own if you do not trust the sender.
func ParseRetryAfter(value string) (delay time.Duration, ok bool) {
	value = strings.TrimSpace(value)
	if decimal.MatchString(value) {
		delay, err := time.ParseDuration(value + "s")
		if err != nil { // It is too large.
			return ack.MaxDelay, true
		}
		return min(delay, ack.MaxDelay), true
	}
	at, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	return min(max(time.Until(at), 0), ack.MaxDelay), true
}
