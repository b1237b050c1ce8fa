package console

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A selection passes through several pages before it is carried out, and must not widen on the way.
func FuzzASelectionComesBackFromItsURLAsItWas(f *testing.F) {
	f.Add("scope=all&subject=a.%3E&error=+x%0D%0A&cause=%FF*&seq=7&upto=9&from=2030-01-31&until=2030-01-31T09:30:00.5%2B02:00", false)
	f.Add("scope=all&key=+k&state=set-aside&from=2030-01-31T09:30", true)
	f.Add("scope=ticked&id=10&id=9&id=10&consumer=C", false)
	f.Add("scope=all&until=0001-01-01", false)
	f.Add("scope=all&from=9999-12-31T23:59:59-02:00", false)
	f.Fuzz(func(t *testing.T, query string, ofRetries bool) {
		p := place{Stream: "S"}
		if ofRetries {
			p.Consumer = "C"
		}
		values, _ := url.ParseQuery(query)
		first, err := parseSelection(p, values)
		if err != nil {
			return
		}
		for _, name := range []string{"error", "cause", "key"} {
			assert.Equal(t, values.Get(name), first.values().Get(name))
		}
		assert.Equal(t, (&formReader{values: values}).word("until") != "", first.values().Has("until"))
		values, err = url.ParseQuery(first.values().Encode())
		require.NoError(t, err)
		second, err := parseSelection(p, values)
		require.NoError(t, err)
		assert.Equal(t, first, second)
	})
}
