package cli

import (
	"strconv"
	"time"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
)

// blank is the cell of a value that is absent or not known.
const blank = "-"

func number(n uint64) string { return strconv.FormatUint(n, 10) }

// age is the cell of a time in the past: "5m".
func age(at time.Time) string {
	if at.IsZero() {
		return blank
	}
	return show.Age(time.Since(at))
}

// when is the cell of a time on either side of now: "in 5m" or "5m ago".
func when(at time.Time) string {
	if at.IsZero() {
		return blank
	}
	return show.Relative(time.Until(at))
}
