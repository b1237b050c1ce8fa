package envelope

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

func FuzzAnyKeyHasASubjectAndANameOfItsOwn(f *testing.F) {
	for _, key := range []string{"", "acme", "~", "a.b *>", "\xff", KeyToken("a.b"), strings.Repeat("k", 65), strings.Repeat("é", 129)} {
		f.Add(key, "a.b", uint64(42), int64(-1))
	}
	f.Fuzz(func(t *testing.T, key, other string, sequence uint64, born int64) {
		token, label := KeyToken(key), KeyLabel(key)
		require.NoError(t, wire.CheckName("key", token))
		require.True(t, label != "" && utf8.ValidString(label), "%q", label)
		require.Equal(t, token, TokenOfLabel(label))

		// A key that is spelt as another key's token or label is still another key.
		for _, other := range []string{other, token, label} {
			require.Equal(t, key == other, token == KeyToken(other), "%q", other)
			require.Equal(t, key == other, label == KeyLabel(other), "%q", other)
		}

		names, place := Retries{Stream: "S", Consumer: "aside"}, Place{Shelf: OrderedShelf, Key: token, Sequence: sequence, Born: born}
		subject := names.Aside(place)
		require.NoError(t, wire.CheckSubject(subject))
		got, ok := names.PlaceOf(subject)
		require.True(t, ok)
		require.Equal(t, place, got)
		require.Equal(t, subject, names.AsideOf(names.AsideSet(place, &Parts{Set: "set"})))

		// No other subject passes for that place.
		for _, forged := range []string{other, subject + other, names.Shelf(OrderedShelf) + other, strings.TrimPrefix(subject, names.Prefix()+"aside.")} {
			got, ok := names.PlaceOf(forged)
			require.Equal(t, forged == subject, ok && got == place, "%q", forged)
		}
	})
}

func FuzzARecordComesBackWholeOrFromItsParts(f *testing.F) {
	f.Add("a.b", "NATS/1.0\r\nKey: v\r\n\r\n", []byte("body\n"), "failed", uint8(2), uint8(3))
	f.Add("\xff", "", []byte{0}, "\xff<\u2028\"\n", uint8(255), uint8(0))
	f.Add("a", "no header", []byte{}, strings.Repeat("\x00é", 2000), uint8(20), uint8(200))
	f.Fuzz(func(t *testing.T, subject, header string, data []byte, failure string, failures, pieceSize uint8) {
		want := &Record{
			Subject: subject, Header: msg.ParseHeader(header), Data: data, Key: KeyLabel(failure), Error: failure, Attempts: int(failures),
			Origin: Origin{Stream: "S", Consumer: "C", Sequence: 1, Time: time.Unix(1, 0)}, Due: time.Unix(2, 0),
		}
		for n := range int(failures) {
			want.History = append(want.History, Attempt{N: n + 1, Failed: time.Unix(3, int64(n)), Error: failure})
		}
		check := func(got *Record) {
			require.Equal(t, []any{subject, want.Header.String(), string(data), want.Key, want.Attempts, want.Origin, want.Due},
				[]any{got.Subject, got.Header.String(), string(got.Data), got.Key, got.Attempts, got.Origin, got.Due})

			// The history loses its oldest failures, and the ends of long errors. The last failure always stays.
			require.Equal(t, failures > 0, len(got.History) > 0)
			for i, a := range got.History {
				require.Equal(t, int(failures)-len(got.History)+i+1, a.N)
				require.True(t, utf8.ValidString(a.Error))
				if utf8.ValidString(failure) {
					require.True(t, strings.HasPrefix(failure, a.Error))
					require.GreaterOrEqual(t, len(a.Error), min(len(failure), shortestPastError-utf8.UTFMax))
				}
			}
		}

		payload := Encode(Retry, want)
		got, err := Decode(Retry, payload)
		require.NoError(t, err)
		check(got)
		var line struct{ History json.RawMessage }
		require.NoError(t, json.NewDecoder(bytes.NewReader(payload)).Decode(&line))
		require.LessOrEqual(t, len(line.History), MaxHistory)
		_, err = Decode(Retry, payload[:len(payload)-1])
		require.ErrorIs(t, err, ErrDamaged)

		parts, pieces := Split(want, "set", int(pieceSize)+1)
		got, err = Decode(Retry, EncodeHead(Retry, want, parts, 1<<20))
		require.NoError(t, err)
		require.Len(t, pieces, got.Parts.Count)
		content := slices.Concat(pieces...)
		if len(content) > 0 {
			damaged := slices.Clone(content)
			damaged[int(pieceSize)%len(damaged)] ^= 1
			require.ErrorIs(t, got.Join(damaged), ErrDamaged)
		}
		require.NoError(t, got.Join(content))
		check(got)
	})
}
