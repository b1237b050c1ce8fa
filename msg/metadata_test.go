package msg_test

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/msg"
)

// ackSubjects maps each form of one delivery's reply subject to its domain.
var ackSubjects = map[string]string{
	"$JS.ACK.ORDERS.billing.2.30.4.1700000000123456789.18446744073709551615":                   "",
	"$JS.ACK._.HASH.ORDERS.billing.2.30.4.1700000000123456789.18446744073709551615":            "",
	"$JS.ACK.hub.HASH.ORDERS.billing.2.30.4.1700000000123456789.18446744073709551615":          "hub",
	"$JS.ACK.hub.HASH.ORDERS.billing.2.30.4.1700000000123456789.18446744073709551615.and.more": "hub",
}

var otherSubjects = []string{
	"", "_INBOX.abc.1", "$JS.ACK.", "$JS.FC.S.C.1.2.3.4.5",
	"$JS.ACK.S.C.1.2.3.4", "$JS.ACK.S.C.1.2.3.4.5.6", "$JS.ACK.d.S.C.1.2.3.4.5",
	"$JS.ACK..C.1.2.3.4.5", "$JS.ACK.S..1.2.3.4.5", "$JS.ACK.S.C.1.2.3.4.",
	"$JS.ACK.S.C.x.2.3.4.5", "$JS.ACK.S.C.1.-2.3.4.5",
	"$JS.ACK.S.C.1.2.3.9223372036854775808.5", "$JS.ACK.S.C.1.2.3.4.18446744073709551616",
}

func TestParseMetadata(t *testing.T) {
	t.Parallel()
	for reply, domain := range ackSubjects {
		got, err := msg.ParseMetadata(reply)
		require.NoError(t, err, reply)
		assert.Equal(t, msg.Metadata{
			Stream: "ORDERS", Consumer: "billing", Domain: domain,
			NumDelivered: 2, StreamSeq: 30, ConsumerSeq: 4, NumPending: math.MaxUint64,
			Timestamp: time.Unix(1700000000, 123456789),
		}, got, reply)
	}
	for _, reply := range otherSubjects {
		got, err := msg.ParseMetadata(reply)
		assert.ErrorIs(t, err, msg.ErrNotJetStream, reply)
		assert.Zero(t, got, reply)
	}
}

func TestParseMetadataDoesNotAllocate(t *testing.T) {
	parsed := 0
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		for _, reply := range []string{"$JS.ACK.S.C.1.2.3.4.5", "$JS.ACK.hub.HASH.S.C.1.2.3.4.5", "$JS.ACK.S.C.x.2.3.4.5"} {
			if _, err := msg.ParseMetadata(reply); err == nil {
				parsed++
			}
		}
	}))
	assert.Positive(t, parsed)
}

// plainMetadata is the slow and obvious way to read a reply subject.
func plainMetadata(reply string) (m msg.Metadata, ok bool) {
	tokens := strings.Split(reply, ".")
	if len(tokens) == 9 {
		tokens = slices.Insert(tokens, 2, "_", "")
	}
	if len(tokens) < 11 || tokens[0] != "$JS" || tokens[1] != "ACK" || tokens[4] == "" || tokens[5] == "" {
		return msg.Metadata{}, false
	}
	var stored uint64
	for i, n := range []*uint64{&m.NumDelivered, &m.StreamSeq, &m.ConsumerSeq, &stored, &m.NumPending} {
		var err error
		if *n, err = strconv.ParseUint(tokens[6+i], 10, 64); err != nil || stored > math.MaxInt64 {
			return msg.Metadata{}, false
		}
	}
	if tokens[2] != "_" {
		m.Domain = tokens[2]
	}
	m.Stream, m.Consumer, m.Timestamp = tokens[4], tokens[5], time.Unix(0, int64(stored))
	return m, true
}

func FuzzParseMetadata(f *testing.F) {
	for reply := range ackSubjects {
		f.Add(reply)
	}
	for _, reply := range otherSubjects {
		f.Add(reply)
	}
	f.Fuzz(func(t *testing.T, reply string) {
		want, ok := plainMetadata(reply)
		got, err := msg.ParseMetadata(reply)
		require.Equal(t, ok, err == nil)
		require.Equal(t, want, got)
	})
}
