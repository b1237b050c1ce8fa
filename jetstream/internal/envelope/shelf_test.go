package envelope

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-go/reprise/internal/wire"
)

// What is stored under these names must be found by every later release.
func TestSubjectsOfKeys(t *testing.T) {
	t.Parallel()
	for key, want := range map[string]string{
		"acme_EU-1": "acme_EU-1", "": "~", "a.b": "~2e7336dc8eba87ef472df568c35482ab",
		strings.Repeat("a", 64): strings.Repeat("a", 64), strings.Repeat("a", 65): "~635361c48bb9eab14198e76ea8ab7f1a",
	} {
		assert.Equal(t, want, KeyToken(key))
	}
	names, place := Retries{"S", "C"}, Place{Shelf: OrderedShelf, Key: "acme", Sequence: 1, Born: 7}
	set := names.AsideSet(place, &Parts{Set: "x"})
	assert.Equal(t, "$REPRISE.RETRY.S.C.aside.ordered.9.e.3.7.acme.1.7", names.Aside(place))
	assert.Equal(t, "$REPRISE.RETRY.S.C.piece.ordered.9.e.3.7.acme.1.7.x", set)
	assert.Equal(t, names.Aside(place), names.AsideOf(set))
	assert.Equal(t, "$REPRISE.RETRY.S.C.trial.shelf.ordered", names.Claim(OrderedShelf))
	assert.Equal(t, "$REPRISE.RETRY.S.C.trial.limit.acme", names.Limit("acme"))
}

func TestAnyKeyMakesASubjectThatGivesItsPlaceBack(t *testing.T) {
	t.Parallel()
	names := Retries{"S", "C"}
	rapid.Check(t, func(t *rapid.T) {
		key := string(rapid.SliceOf(rapid.Byte()).Draw(t, "key"))
		place := Place{Shelf: "id", Key: KeyToken(key), Sequence: rapid.Uint64().Draw(t, "sequence"), Born: rapid.Int64().Draw(t, "born")}
		require.NoError(t, wire.CheckSubject(names.Aside(place)))
		got, ours := names.PlaceOf(names.Aside(place))
		require.True(t, ours)
		require.Equal(t, place, got)
	})
	for _, foreign := range []string{"aside.id", "aside.id.9.e.3.7.acme.01.7", "aside.id.0.0.0.0.acme.1.7", "aside.id.9.e.3.7.acme.one.7"} {
		_, ours := names.PlaceOf(names.Prefix() + foreign)
		assert.False(t, ours, foreign)
	}
}

func TestSnoozesAndTheDueTimeAreStored(t *testing.T) {
	t.Parallel()
	earlier := &Record{Subject: "a", Origin: Origin{Stream: "S", Consumer: "C"}, Attempts: 2}
	later := *earlier
	later.Snoozes, later.Due = 1, time.Unix(0, 7)
	payload := Encode(Retry, &later)
	assert.Contains(t, string(payload), `"snoozes":1,"due_ns":7,`)
	got, err := Decode(Retry, payload)
	require.NoError(t, err)
	assert.Equal(t, later.Due, got.Due)
	assert.True(t, got.Follows(earlier))
	assert.False(t, earlier.Follows(got))
	assert.False(t, got.Follows(&later))
}
