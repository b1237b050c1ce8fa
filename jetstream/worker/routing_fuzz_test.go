package worker_test

import (
	"cmp"
	"context"
	"log/slog"
	"math/big"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/jstest"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// bestRoute walks the patterns as a tree. For each token it tries the literal, then "*", then ">".
func bestRoute(patterns []string, prefix string, tokens []string) string {
	if len(tokens) == 0 {
		if pattern := strings.TrimSuffix(prefix, "."); slices.Contains(patterns, pattern) {
			return pattern
		}
		return ""
	}
	if !slices.ContainsFunc(patterns, func(p string) bool { return strings.HasPrefix(p, prefix) }) {
		return ""
	}
	return cmp.Or(
		bestRoute(patterns, prefix+tokens[0]+".", tokens[1:]),
		bestRoute(patterns, prefix+"*.", tokens[1:]),
		bestRoute(patterns, prefix+">.", nil),
	)
}

func FuzzAMuxChoosesTheMostSpecificRoute(f *testing.F) {
	for _, subject := range []string{"a", "a.b", "a.c", "a.b.c", "b.b", "b.c"} {
		f.Add("a.> *.b a.* a.b *.*.c", subject)
	}
	f.Add("> a.b a.b", "a")
	f.Add("a.>.b", "a")
	f.Fuzz(func(t *testing.T, list, subject string) {
		if wire.CheckSubject(subject) != nil {
			return
		}
		patterns, valid := strings.Split(list, " "), true
		var routes []worker.Route
		var chosen string
		for i, pattern := range patterns {
			valid = valid && wire.CheckFilter(pattern) == nil && !slices.Contains(patterns[:i], pattern)
			routes = append(routes, worker.Route{Subject: pattern, Handler: func(context.Context, *jetstream.Msg) error {
				chosen = pattern
				return nil
			}})
		}
		w, err := worker.NewMux(routes, worker.Config{Logger: slog.New(slog.DiscardHandler)})
		if !valid {
			require.ErrorIs(t, err, jetstream.ErrInvalidConfig)
			return
		}
		require.NoError(t, err)

		m, _ := jstest.NewMsg(jstest.Delivery{Subject: subject})
		result := w.Try(t.Context(), m)[0]
		require.Equal(t, bestRoute(patterns, "", strings.Split(subject, ".")), chosen)
		if chosen == "" {
			require.ErrorIs(t, result.Err, worker.ErrNoRoute)
		}
	})
}

func FuzzRetryAfterAgreesWithExactArithmetic(f *testing.F) {
	for _, value := range []string{"120", " 0.75\t", "1.", ".5", "9223372036.8547", "99999999999999999999", "-1", "1e3", "1m1", "Fri, 31 Dec 9999 23:59:59 GMT"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		delay, ok := worker.ParseRetryAfter(value)
		require.True(t, delay >= 0 && delay <= ack.MaxDelay, "%v", delay)

		value = strings.TrimSpace(value)
		whole, fraction, _ := strings.Cut(value, ".")
		if digits := whole + fraction; digits == "" || strings.Trim(digits, "0123456789") != "" {
			_, err := http.ParseTime(value)
			require.Equal(t, err == nil, ok)
			return
		}
		require.True(t, ok)
		want := ack.MaxDelay
		if ns, _ := new(big.Int).SetString(whole+(fraction + "000000000")[:9], 10); ns.IsInt64() {
			want = min(time.Duration(ns.Int64()), ack.MaxDelay)
		}
		require.LessOrEqual(t, (delay - want).Abs(), time.Nanosecond)
	})
}
