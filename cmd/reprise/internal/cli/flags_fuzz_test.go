package cli

import (
	"cmp"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
)

// A filter takes a zero time or ID for no bound at all, so a flag that accepts a value must
// never be left at zero. A purge would then remove more than it was asked to.
func FuzzAFlagThatBoundsASelectionMeansWhatWasTyped(f *testing.F) {
	for _, text := range []string{
		"2h", "7d", "-5m", "--5m", "0", "2026-03-01T09:00:00Z", "2026-03-01 09:00:00.5+01:00", "2026-03-01T09:00:00",
		"0001-01-01T00:00:00Z", "7", "010-25", "25-10", "0-5", "5-", "1-2-3", "18446744073709551616",
	} {
		f.Add(text)
	}
	idRange := regexp.MustCompile(`^0*([1-9][0-9]*)(?:-0*([1-9][0-9]*))?$`)
	f.Fuzz(func(t *testing.T, text string) {
		var ids idsFlag
		if ids.Set(text) == nil {
			ends := idRange.FindStringSubmatch(text)
			require.NotNil(t, ends)
			require.Equal(t, ends[1]+"-"+cmp.Or(ends[2], ends[1]), ids.String())
			require.LessOrEqual(t, ids.first, ids.last)
		}

		synctest.Test(t, func(t *testing.T) { // The clock stands still.
			var since timeFlag
			var due dueFlag
			sinceErr, dueErr := since.Set(text), due.Set(text)
			require.Equal(t, sinceErr != nil, since.IsZero())
			require.Equal(t, dueErr != nil, due.IsZero())

			size, negative := strings.CutPrefix(text, "-")
			switch d, err := show.ParseDuration(size); {
			case err == nil && negative:
				require.Equal(t, d, time.Since(due.Time))
			case err == nil:
				require.Equal(t, d, time.Until(due.Time))
				require.Equal(t, d, time.Since(since.Time))
			case dueErr == nil:
				at, err := time.Parse(time.RFC3339, text[:10]+"T"+text[11:])
				require.NoError(t, err)
				if !at.IsZero() {
					require.True(t, at.Equal(due.Time) && at.Equal(since.Time), "%v, %v", due, since)
				}
			}
		})
	})
}
