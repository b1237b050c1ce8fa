package show

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var errDuration = errors.New("want a duration with its unit, such as 500ms, 30s, 1h30m or 7d")

// Duration returns d with days and without empty units: "1d2h" for 26 hours. It is
// exact to the millisecond below a minute, and to the second above.
func Duration(d time.Duration) string {
	if d < time.Millisecond {
		return d.String()
	}
	if d = d.Round(time.Millisecond); d < time.Minute {
		return d.String()
	}
	d = d.Round(time.Second)
	var text strings.Builder
	for i, unit := range []time.Duration{day, time.Hour, time.Minute, time.Second} {
		if d >= unit {
			fmt.Fprintf(&text, "%d%c", d/unit, "dhms"[i])
			d %= unit
		}
	}
	return text.String()
}

// Age is Duration to two units at most.
func Age(d time.Duration) string {
	switch {
	case d >= day:
		return Duration(d.Truncate(time.Hour))
	case d >= time.Hour:
		return Duration(d.Truncate(time.Minute))
	}
	return Duration(max(d, 0).Truncate(time.Second))
}

// Relative is the Age of a time that is d from now: "in 5m", or "5m ago" if d is negative.
func Relative(d time.Duration) string {
	if d > 0 {
		return "in " + Age(d)
	}
	return Age(d.Abs()) + " ago"
}

// ParseDuration reads what Duration writes, and any Go duration that is not negative.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	var days time.Duration
	if number, rest, found := strings.Cut(text, "d"); found {
		n, err := strconv.ParseFloat(number, 64)
		if fits := n >= 0 && n*float64(day) < math.MaxInt64; err != nil || !fits {
			return 0, errDuration
		}
		if days, text = time.Duration(n*float64(day)), rest; rest == "" {
			return days, nil
		}
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || days+d < 0 {
		return 0, errDuration
	}
	return days + d, nil
}
