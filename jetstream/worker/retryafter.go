package worker

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-go/reprise/ack"
)

// httpDates are the three forms of a date in HTTP. Package net/http has them too,
// but would grow the binary of every worker.
var httpDates = []string{"Mon, 02 Jan 2006 15:04:05 GMT", "Monday, 02-Jan-06 15:04:05 GMT", time.ANSIC}

// ParseRetryAfter reads the value of an HTTP Retry-After header, a count of seconds
// or a date, as a delay for [ack.RetryAfter]. A date in the past gives 0. The result
// can be as long as [ack.MaxDelay], so bound what comes from a stranger.
func ParseRetryAfter(value string) (delay time.Duration, ok bool) {
	value = strings.TrimSpace(value)
	if value != "" && strings.Trim(value, "0123456789") == "" {
		seconds, err := strconv.ParseInt(value, 10, 64)
		if errors.Is(err, strconv.ErrRange) || seconds > int64(ack.MaxDelay/time.Second) {
			return ack.MaxDelay, true
		}
		return time.Duration(seconds) * time.Second, true
	}
	for _, layout := range httpDates {
		if at, err := time.Parse(layout, value); err == nil {
			return min(max(time.Until(at), 0), ack.MaxDelay), true
		}
	}
	return 0, false
}
