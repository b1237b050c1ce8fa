package wire

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChecks(t *testing.T) {
	t.Parallel()
	longest := strings.Repeat("a", MaxSubjects)
	for name, c := range map[string]struct {
		check     func(string) error
		err       error
		good, bad []string
	}{
		"filter": {
			CheckFilter, ErrInvalidSubject,
			[]string{"a", "$JS.API.>", "*", ">", "a.*.b", "a>.b", ">a.b", "naïve.日本", longest},
			[]string{"", ".", ".a", "a.", "a..b", ">.a", "a.>.b", "a b", "a\tb", "a\r\nPING", "a\x00", "a\x7f", longest + "a"},
		},
		"subject": {CheckSubject, ErrInvalidSubject, []string{"a.b", "a*.b>"}, []string{"", "*", "a.*.b", "a.>", "a b"}},
		"reply": {
			func(reply string) error { return CheckPublish("a.*", reply) }, ErrInvalidSubject,
			[]string{"", "r", longest[3:]},
			[]string{"r.*", "r r", "r\n", longest[2:]},
		},
		"publish":   {func(s string) error { return CheckPublish(s, "r") }, ErrInvalidSubject, []string{"a"}, []string{"", "a b", longest}},
		"subscribe": {func(s string) error { return CheckSubscribe(s, "q") }, ErrInvalidSubject, []string{"a.>"}, []string{"", "a b", longest}},
		"queue": {
			func(queue string) error { return CheckSubscribe("a", queue) }, ErrInvalidName,
			[]string{"", "workers.v1"},
			[]string{"a b", "a\r\n", "*", "a.>"},
		},
		"name": {
			func(name string) error { return CheckName("stream", name) }, ErrInvalidName,
			[]string{"ORDERS", "a-b_c", "é", longest[:MaxName]},
			[]string{"", "a.b", "a*", "a>", "a/b", `a\b`, "a b", "a\n", longest[:MaxName+1]},
		},
		"key": {
			func(key string) error { return CheckField(key, "v") }, ErrInvalidHeader,
			[]string{"Nats-Msg-Id", "!~"},
			[]string{"", "a b", "a:b", "a\r\n", "é", "\x7f"},
		},
		"value": {
			func(value string) error { return CheckField("k", value) }, ErrInvalidHeader,
			[]string{"", "a: b\tc", "é"},
			[]string{"secret\r", "secret\n"},
		},
	} {
		for _, s := range c.good {
			assert.NoError(t, c.check(s), "%s %.40q", name, s)
		}
		for _, s := range c.bad {
			err := c.check(s)
			require.ErrorIs(t, err, c.err, "%s %.40q", name, s)
			assert.Less(t, len(err.Error()), 200)
			assert.NotRegexp(t, "[[:cntrl:]]|secret", err.Error())
		}
	}
}

func FuzzCheckFilter(f *testing.F) {
	for _, seed := range []string{"", "a.b", "a..b", "a.>", ">.a", "*.*", "a b", "é\x7f", "a.\r\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		tokens := strings.Split(s, ".")
		valid := len(s) <= MaxSubjects && !slices.Contains(tokens, "") && !slices.Contains(tokens[:len(tokens)-1], ">") &&
			!strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r == 0x7f })
		require.Equal(t, valid, CheckFilter(s) == nil)
		require.Equal(t, valid && !slices.Contains(tokens, "*") && !slices.Contains(tokens, ">"), CheckSubject(s) == nil)
	})
}

func FuzzParseUint(f *testing.F) {
	for _, seed := range []string{
		"", "0", "007", "+1", "-1", "1_0", "1e3", "/", ":", "9999999999999999999",
		"18446744073709551615", "18446744073709551616", "28446744073709551615", "000000000000000000000001",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		want, err := strconv.ParseUint(s, 10, 64)
		got, ok := ParseUint(s)
		require.Equal(t, err == nil, ok)
		if ok {
			require.Equal(t, want, got)
		}
	})
}

func TestCovers(t *testing.T) {
	for _, c := range []struct {
		filter, subject string
		want            bool
	}{
		{"a.b", "a.b", true},
		{"a.*", "a.b", true},
		{"a.>", "a.*.c", true},
		{">", "a.>", true},
		{"a.>", "a", false},
		{"a.*", "a.>", false},
		{"a.b", "a.*", false},
		{"a.*", "a.b.c", false},
	} {
		assert.Equal(t, c.want, Covers(c.filter, c.subject), "%s, %s", c.filter, c.subject)
	}
}
