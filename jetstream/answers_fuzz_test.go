package jetstream

import (
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/plain"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

// A stored message's own header can hold anything, also a status or the fields that the server appends.
func FuzzABatchedGetKeepsEachMessageAndNoticesALostOne(f *testing.F) {
	f.Add("", "a.b", []byte("x"), uint32(1), uint8(3))
	f.Add("\r\nKey: value", "a", []byte{}, uint32(7), uint8(1))
	f.Add(" 204 EOB", "a:b", []byte{}, uint32(0), uint8(2))
	f.Add(" 404 No Results\r\nNats-Stream: OTHER\r\nNats-Sequence: 9\r\nNats-Last-Sequence: 8", "a", []byte("y"), uint32(5), uint8(3))
	f.Fuzz(func(t *testing.T, own, subject string, data []byte, gap uint32, lost uint8) {
		if wire.CheckSubject(subject) != nil {
			return
		}
		const count = 3
		stored, header := time.Date(2030, 1, 31, 8, 0, 0, 5, time.UTC), ""
		if own != "" {
			header = "NATS/1.0" + own + "\r\n\r\n"
		}
		var answers []*msg.Msg
		var want []*StoredMsg
		var last uint64
		for i := range count {
			m := &StoredMsg{Subject: subject, Sequence: last + 1 + uint64(gap), Header: msg.ParseHeader(header), Data: data, Time: stored}
			block := fmt.Sprintf("NATS/1.0%s\r\nNats-Stream: S\r\nNats-Subject: %s\r\nNats-Sequence: %d\r\nNats-Time-Stamp: %s\r\n"+
				"Nats-Num-Pending: %d\r\nNats-Last-Sequence: %d\r\n\r\n", own, subject, m.Sequence, stored.Format(time.RFC3339Nano), count-i, last)
			if i != int(lost%(count+1)) {
				answers = append(answers, &msg.Msg{Header: msg.ParseHeader(block), Data: data})
			}
			want, last = append(want, m), m.Sequence
		}
		end := fmt.Sprintf("NATS/1.0 204 EOB\r\nNats-Num-Pending: 1\r\nNats-Last-Sequence: %d\r\n\r\n", last)

		page := directPage{onlyFrom: "S"}
		for _, answer := range append(answers, &msg.Msg{Header: msg.ParseHeader(end)}) {
			require.False(t, page.ended)
			if err := page.add(answer); err != nil {
				require.ErrorIs(t, err, ErrInvalidReply)
				require.Less(t, len(answers), count, "no answer was lost")
				return
			}
		}
		require.True(t, page.ended)
		require.Equal(t, want, page.msgs)
		require.Equal(t, 1, page.pending)
	})
}

func FuzzACounterHasOnlyWholeDecimalNumbers(f *testing.F) {
	f.Add("18446744073709551616", "+1", "-007")
	f.Add("0x10", "1", "1")
	f.Add("1", "", "1")
	f.Add("1", "1", "1_0")
	number := regexp.MustCompile(`^[+-]?[0-9]+$`)
	f.Fuzz(func(t *testing.T, value, increment, part string) {
		data, _ := json.Marshal(map[string]string{"val": value})
		sources, _ := json.Marshal(map[string]map[string]string{"ORIGIN": {"a": part}})
		m := &StoredMsg{Subject: "a", Data: data}
		m.Header.Set("Nats-Incr", increment)
		m.Header.Set("Nats-Counter-Sources", string(sources))
		increment = m.Header.Get("Nats-Incr") // Without the blanks around it.

		c, err := parseCounter(m)
		if !number.MatchString(value) || !number.MatchString(increment) || !number.MatchString(part) {
			require.ErrorIs(t, err, ErrInvalidReply)
			return
		}
		require.NoError(t, err)
		for text, got := range map[*string]*big.Int{&value: c.Value, &increment: c.Increment, &part: c.Sources["ORIGIN"]["a"]} {
			digits := strings.TrimLeft(*text, "+-0")
			require.Equal(t, digits, strings.TrimLeft(got.String(), "-0"))
			require.Equal(t, digits != "" && (*text)[0] == '-', got.Sign() < 0)
		}
	})
}

// Another field of the same name can make a message later, or fail it. It can never make it earlier.
func FuzzNotBeforeIsNeverEarlierThanWasPublished(f *testing.F) {
	f.Add(int64(1896076800), int64(5), "2029-01-31T08:00:00Z")
	f.Add(int64(0), int64(999999999), "2030-01-31T09:00:00.25+01:00")
	f.Add(int64(1), int64(0), "\x1b[2J")
	f.Add(int64(1)<<40, int64(0), "")
	f.Fuzz(func(t *testing.T, seconds, nanoseconds int64, other string) {
		at := time.Unix(seconds%(1<<41), nanoseconds).In(time.FixedZone("", 3600))
		header, err := (&PublishOptions{NotBefore: at}).header()
		if year := at.UTC().Year(); year < 0 || year > 9999 {
			require.ErrorIs(t, err, ErrInvalidConfig)
			return
		}
		require.NoError(t, err)
		read := func() (time.Time, error) { return new(Msg).With(&msg.Msg{Header: header}, msg.Metadata{}).NotBefore() }
		want := at
		if at.Before(time.Time{}) {
			want = time.Time{}
		}
		got, err := read()
		require.NoError(t, err)
		require.True(t, want.Equal(got), "%v, and not %v", got, want)

		if header.Add("reprise-not-before", other); header.Err() != nil {
			return
		}
		got, err = read()
		otherTime, otherErr := time.Parse(time.RFC3339, header.Get("reprise-not-before"))
		if otherErr != nil {
			require.Error(t, err)
			require.Equal(t, plain.Line(err.Error()), err.Error())
			return
		}
		if otherTime.After(want) {
			want = otherTime
		}
		require.NoError(t, err)
		require.True(t, want.Equal(got), "%v, and not %v", got, want)
	})
}
