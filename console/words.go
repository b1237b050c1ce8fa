package console

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/reprise-go/reprise/internal/plain"
)

// whole is a count in either of the types that the library uses.
type whole interface{ int | uint64 }

// grouped returns a count with commas between its thousands.
func grouped[N whole](n N) string {
	digits := strconv.FormatUint(uint64(n), 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// counted returns a grouped count with its noun.
func counted[N whole](n N, noun string) string {
	_, noun, _ = strings.Cut(plain.Count(n, noun), " ")
	return grouped(n) + " " + noun
}

// span returns a duration in its largest unit, with the next smaller one where that matters.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	two := func(large time.Duration, largeName string, small time.Duration, smallName string) string {
		if rest := d % large / small; rest != 0 && d < 10*large {
			return fmt.Sprintf("%d %s %d %s", d/large, largeName, rest, smallName)
		}
		return fmt.Sprintf("%d %s", d/large, largeName)
	}
	switch {
	case d < time.Millisecond:
		return "under 1 ms"
	case d < time.Second:
		return fmt.Sprintf("%d ms", d/time.Millisecond)
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return two(time.Minute, "min", time.Second, "s")
	case d < day:
		return two(time.Hour, "h", time.Minute, "min")
	}
	return two(day, "d", time.Hour, "h")
}

// relative says how far a time is from now.
func relative(t, now time.Time) string {
	d := t.Sub(now).Abs()
	if d >= time.Minute {
		d = d.Truncate(time.Minute)
	}
	switch {
	case t.After(now):
		return "in " + span(max(d, time.Second))
	case d < time.Second:
		return "just now"
	}
	return span(d) + " ago"
}

// byteSize returns a size for a person.
func byteSize(n int) string {
	switch {
	case n < 1<<10:
		return counted(n, "byte")
	case n < 1<<20:
		return fmt.Sprintf("%.1f KiB", float64(n)/(1<<10))
	}
	return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
}

// clip returns at most n bytes of s, without splitting a character, and marks a cut.
func clip(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for least := n - utf8.UTFMax + 1; n > least && !utf8.RuneStart(s[n]); {
		n--
	}
	return s[:n] + "…"
}

// capitalized is for the console's own words, which are ASCII.
func capitalized(s string) string { return strings.ToUpper(s[:1]) + s[1:] }
