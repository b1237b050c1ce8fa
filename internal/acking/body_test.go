package acking_test

import (
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/acking"
)

func TestBodies(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "Kind(9)", ack.Kind(9).String())
	assert.Equal(t, `>-NAK {"delay": 0}`, string(acking.AppendDelayedNak([]byte(">"), 0)))
	assert.Equal(t, `-NAK {"delay": -2500000000}`, string(acking.AppendDelayedNak(nil, -2500*time.Millisecond)))

	full := strings.Repeat("x", 1024)
	for reason, want := range map[string]string{
		"":              "+TERM",
		"no such user":  "+TERM no such user",
		"a\r\nb\x1b[0m": "+TERM a  b [0m",
		"a\xffb":        "+TERM a\uFFFDb",
		full + "x":      "+TERM " + full,
		full[1:] + "é":  "+TERM " + full[1:],
	} {
		assert.Equal(t, ">"+want, string(acking.AppendTerm([]byte(">"), reason)))
	}
}

func TestAckingDoesNotAllocate(t *testing.T) {
	buf := make([]byte, 0, 128)
	var guard acking.Guard
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		guard = acking.Guard{}
		_ = guard.Do(ack.Nak, func() error {
			buf = append(buf[:0], ack.Ack.String()...)
			buf = acking.AppendTerm(buf, "é")
			buf = acking.AppendDelayedNak(buf, ack.Clamp(ack.Millis(time.Second)))
			return nil
		})
	}))
	assert.Equal(t, `+ACK+TERM é-NAK {"delay": 1000000000}`, string(buf))
}

func FuzzAppendTerm(f *testing.F) {
	for _, seed := range []string{"", "why", "a\r\n", "\xff\u0085", strings.Repeat("\xff", 400)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, reason string) {
		body := string(acking.AppendTerm(nil, reason))
		require.True(t, utf8.ValidString(body))
		require.False(t, strings.ContainsFunc(body, unicode.IsControl))
		require.LessOrEqual(t, len(body), len("+TERM ")+1024)
	})
}
