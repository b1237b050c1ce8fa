package envelope

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-go/reprise/internal/wire"
)

func TestNamesAreThoseOfTheSpecification(t *testing.T) {
	t.Parallel()
	o := Origin{Stream: "ORDERS", Consumer: "billing", Sequence: 42, Time: time.Unix(0, 1767225600000000001)}
	r, l := Retries{"ORDERS", "billing"}, Letters{"ORDERS"}
	long := strings.Repeat("a", 201)
	for got, want := range map[string]string{
		r.Name():                                "REPRISE_RETRY_ORDERS_billing_9d8c8adeac06a98f",
		r.Subjects():                            "$REPRISE.RETRY.ORDERS.billing.>",
		r.Due():                                 "$REPRISE.RETRY.ORDERS.billing.due",
		r.Schedule(o):                           "$REPRISE.RETRY.ORDERS.billing.wait.42.1767225600000000001",
		r.Set(o, &Parts{Set: "X"}):              "$REPRISE.RETRY.ORDERS.billing.part.42.1767225600000000001.X",
		r.Set(o, &Parts{Set: "X", Waits: true}): "$REPRISE.RETRY.ORDERS.billing.body.42.1767225600000000001.X",
		r.Marker(o):                             "$REPRISE.RETRY.ORDERS.billing.trial.42.1767225600000000001",
		InDomain(r.Prefix(), "hub"):             "$REPRISE.DOMAIN.hub.RETRY.ORDERS.billing.",
		l.Name():                                "REPRISE_DEAD_ORDERS",
		l.Subjects():                            "$REPRISE.DEAD.ORDERS.>",
		l.Letter(o):                             "$REPRISE.DEAD.ORDERS.letter.billing.42.1767225600000000001",
		l.Set(o, &Parts{Set: "X"}):              "$REPRISE.DEAD.ORDERS.part.billing.42.1767225600000000001.X",
		Letters{long}.Name():                    "REPRISE_DEAD_" + long[:200] + "_a92efd82109373e5",
	} {
		assert.Equal(t, want, got)
	}
}

func TestStreamNamesAreValidAndDistinct(t *testing.T) {
	t.Parallel()
	// Names with underscores or a long common prefix are the most likely to collide.
	name := rapid.Custom(func(t *rapid.T) string {
		start := strings.Repeat(rapid.SampledFrom([]string{"a", "é", "語"}).Draw(t, "rune"), 255)
		length := rapid.SampledFrom([]int{0, 0, 99, 100, 197, 200, 252}).Draw(t, "length")
		return cut(start, length) + rapid.StringOfN(rapid.RuneFrom([]rune("a_")), 1, 3, -1).Draw(t, "end")
	})
	rapid.Check(t, func(t *rapid.T) {
		owners := make(map[string]Retries)
		for _, stream := range rapid.SliceOfN(name, 8, 8).Draw(t, "streams") {
			for _, consumer := range append(rapid.SliceOfN(name, 8, 8).Draw(t, "consumers"), "") {
				owner := Retries{stream, consumer}
				got := owner.Name()
				if consumer == "" {
					got = Letters{stream}.Name()
				}
				require.NoError(t, wire.CheckName("stream", got))
				require.True(t, utf8.ValidString(got))
				if other, taken := owners[got]; taken {
					require.Equal(t, other, owner)
				}
				owners[got] = owner
			}
		}
	})
	assert.NotEqual(t, Retries{"A_B", "C"}.Name(), Retries{"A", "B_C"}.Name())
}
