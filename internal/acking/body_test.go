package acking

import (
	"math"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
)

func TestBodies(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "Kind(9)", ack.Kind(9).String())

	full := strings.Repeat("x", 1024)
	for reason, want := range map[string]string{
		"":              "+TERM",
		"no such user":  "+TERM no such user",
		"a\r\nb\x1b[0m": "+TERM a  b [0m",
		"a\xffb":        "+TERM a\uFFFDb",
		full + "x":      "+TERM " + full,
		full[1:] + "é":  "+TERM " + full[1:],
	} {
		assert.Equal(t, ">"+want, string((&Ack{kind: ack.Term, reason: reason}).appendBody([]byte(">"), 0)))
	}
}

func TestBodyCarriesWhatRemains(t *testing.T) {
	t.Parallel()
	const now = 1000
	for nak, want := range map[Ack]string{
		{}:                                    "-NAK",
		{due: now - 1, offset: 5}:             "-NAK",
		{due: now, offset: -5}:                "-NAK",
		{due: now + 1}:                        `-NAK {"delay": 1}`,
		{due: now + 5, offset: -5}:            `-NAK {"delay": 0}`,
		{due: now + 5, offset: -7}:            `-NAK {"delay": -2}`,
		{due: clock.Never}:                    `-NAK {"delay": 9223372036854000000}`,
		{due: clock.Never, offset: -ms}:       `-NAK {"delay": 9223372036853000000}`,
		{due: clock.Never, offset: time.Hour}: `-NAK {"delay": 9223372036854775807}`,
		{due: now + 1, offset: math.MaxInt64}: `-NAK {"delay": 9223372036854775807}`,
	} {
		nak.kind = ack.Nak
		assert.Equal(t, want, string(nak.appendBody(nil, now)), "%+v", nak)
	}
}

func FuzzAppendTerm(f *testing.F) {
	for _, seed := range []string{"", "why", "a\r\n", "\xff\u0085", strings.Repeat("\xff", 400)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, reason string) {
		body := string((&Ack{kind: ack.Term, reason: reason}).appendBody(nil, 0))
		require.True(t, utf8.ValidString(body))
		require.False(t, strings.ContainsFunc(body, unicode.IsControl))
		require.LessOrEqual(t, len(body), len("+TERM ")+1024)
	})
}
