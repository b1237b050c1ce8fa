package envelope

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-go/reprise/msg"
)

// fixture returns a stored sample. Released data looks like this for good, so the files never change.
func fixture(tb testing.TB, name string) []byte {
	tb.Helper()
	payload, err := os.ReadFile("testdata/" + name + ".bin")
	require.NoError(tb, err)
	return payload
}

func TestStoredSamplesOpenWholeAndAreWhatWeWrite(t *testing.T) {
	t.Parallel()
	letter := Record{
		Subject:  "orders.eu.created",
		Header:   msg.ParseHeader("NATS/1.0\r\nNats-Msg-Id: order-7\r\nNats-Expected-Stream: ORDERS\r\nTag: a\r\nTag: b\r\n\r\n"),
		Data:     []byte("{\"order\":7}\n\x00\xff"),
		Origin:   Origin{Stream: "ORDERS", Consumer: "billing", Domain: "hub", Sequence: 42, Time: time.Unix(0, 1767225600000000001)},
		Attempts: 3, Replays: 1,
		FirstFailed: time.Unix(0, 1767225800000000003), LastFailed: time.Unix(0, 1767225900000000004),
		Error: "POST \"/hook\": 503\n<déjà vu>",
	}
	retry := letter
	retry.Replayed = time.Unix(0, 1767225700000000002)

	for _, c := range []struct {
		file   string
		format Format
		want   *Record
	}{{"letter-v1", Letter, &letter}, {"retry-v1", Retry, &retry}} {
		got, err := Decode(c.format, fixture(t, c.file))
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
		assert.Equal(t, string(fixture(t, c.file)), string(Encode(c.format, c.want)))
	}

	inParts, err := Decode(Letter, fixture(t, "letter-v1-parts"))
	require.NoError(t, err)
	require.NotNil(t, inParts.Parts)
	assert.Equal(t, string(fixture(t, "letter-v1-parts")), string(Reencode(Letter, inParts)))
}

func TestRecordsSurviveAnyContent(t *testing.T) {
	t.Parallel()
	raw := rapid.SliceOf(rapid.Byte())
	instant := rapid.Map(rapid.Int64(), fromUnixNano)
	rapid.Check(t, func(t *rapid.T) {
		want := &Record{
			Subject:  string(raw.Draw(t, "subject")),
			Header:   msg.ParseHeader(string(raw.Draw(t, "header"))),
			Data:     append([]byte{}, raw.Draw(t, "data")...),
			Origin:   Origin{Stream: "S\"é", Consumer: "C", Sequence: rapid.Uint64().Draw(t, "sequence"), Time: instant.Draw(t, "stored")},
			Attempts: rapid.IntMin(0).Draw(t, "attempts"), Replays: rapid.IntMin(0).Draw(t, "generation"),
			Replayed: instant.Draw(t, "replayed"), FirstFailed: instant.Draw(t, "first"), LastFailed: instant.Draw(t, "last"),
			Error: rapid.StringN(0, -1, MaxErrorText).Draw(t, "error"),
		}
		got, err := Decode(Retry, Encode(Retry, want))
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestErrorTextIsBoundedAndValid(t *testing.T) {
	t.Parallel()
	for _, text := range []string{strings.Repeat("語", 1<<18), strings.Repeat("a\xff", 1<<18), strings.Repeat("\x80", 1<<18), strings.Repeat("\r\n", 1<<18)} {
		payload := Encode(Letter, &Record{Origin: Origin{Stream: "S", Consumer: "C"}, Error: text})
		assert.Less(t, len(payload), 3*MaxErrorText)
		assert.Equal(t, 1, bytes.Count(payload, []byte("\n")))
		got, err := Decode(Letter, payload)
		require.NoError(t, err)
		assert.NotEmpty(t, got.Error)
		assert.LessOrEqual(t, len(got.Error), MaxErrorText)
		assert.True(t, utf8.ValidString(got.Error))
	}
}

func TestDecodeNamesWhatItCannotRead(t *testing.T) {
	t.Parallel()
	good := string(fixture(t, "letter-v1"))
	edit := func(from, to string) string { return strings.Replace(good, from, to, 1) }
	for name, c := range map[string]struct {
		payload string
		want    error
	}{
		"a new field":              {edit(`"attempts"`, `"later":[1],"attempts"`), nil},
		"a later version":          {edit(`"version":1`, `"version":2`), ErrUnknownVersion},
		"one with other types":     {`{"format":"reprise.letter","version":2,"stream":{}}` + "\n", ErrUnknownVersion},
		"nothing":                  {"", ErrDamaged},
		"no JSON":                  {"hello\n", ErrDamaged},
		"the other format":         {string(fixture(t, "retry-v1")), ErrDamaged},
		"a byte short":             {good[:len(good)-1], ErrDamaged},
		"a byte over":              {good + "x", ErrDamaged},
		"a negative size":          {edit(`"data_size":`, `"data_size":-`), ErrDamaged},
		"a negative count":         {edit(`"attempts":`, `"attempts":-`), ErrDamaged},
		"a wildcard as a consumer": {edit(`"billing"`, `"*"`), ErrDamaged},
		"a wildcard as a part set": {strings.Replace(string(fixture(t, "letter-v1-parts")), "Q3ZK8M1T5W9B2D6F0H4J7L", "*", 1), ErrDamaged},
	} {
		_, err := Decode(Letter, []byte(c.payload))
		assert.ErrorIs(t, err, c.want, name)
	}
}

func TestMetadataCountsOnFromTheFailedAttempts(t *testing.T) {
	t.Parallel()
	r := Record{Origin: Origin{Stream: "S", Consumer: "C", Sequence: 42, Time: time.Unix(1, 0)}, Attempts: 3}
	got := r.Metadata(msg.Metadata{Stream: "RETRY", Consumer: DueConsumer, StreamSeq: 7, NumDelivered: 2})
	assert.Equal(t, msg.Metadata{Stream: "S", Consumer: "C", StreamSeq: 42, NumDelivered: 5, Timestamp: time.Unix(1, 0)}, got)
	assert.Equal(t, r.Origin, OriginOf(got))
}

func FuzzDecode(f *testing.F) {
	f.Add(fixture(f, "letter-v1"))
	f.Add(fixture(f, "letter-v1-parts"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		r, err := Decode(Letter, payload)
		if err != nil {
			require.Nil(t, r)
			return
		}
		r.Parts = nil
		encoded := Encode(Letter, r)
		again, err := Decode(Letter, encoded)
		require.NoError(t, err)
		require.Equal(t, encoded, Encode(Letter, again))
	})
}
