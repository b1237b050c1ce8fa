package wire

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// requireAgreement checks that parseMsg makes the same of any line that parseUsualMsg takes.
func requireAgreement(t require.TestingT, line string) (taken bool) {
	// The parser reuses its frame, so the last message must not show through.
	fast := Frame{Op: OpPing, Owned: true, SID: 7, Subject: []byte("old"), Reply: []byte("old"), HeaderSize: 7}
	slow := fast
	fastSize, taken := fast.parseUsualMsg([]byte(line))
	if !taken {
		return false
	}
	op, args := cutWord([]byte(line))
	require.Contains(t, []string{"MSG", "HMSG"}, string(op), "%q", line)
	slowSize, err := slow.parseMsg(args, string(op) == "HMSG")
	require.NoError(t, err, "%q", line)
	require.Equal(t, slowSize, fastSize, "%q", line)
	require.Equal(t, string(slow.Reply), string(fast.Reply), "%q", line)
	fast.Reply, slow.Reply = nil, nil // Empty and nil are the same to a reader.
	require.Equal(t, slow, fast, "%q", line)
	return true
}

var usualLines = []string{
	"MSG a 1 0",
	"MSG a.b 9999999999999999999 _INBOX.x.1 1048576",
	"HMSG a 12 12 12",
	"HMSG 1 2 3 4 5",
	"HMSG é 3 $JS.ACK.S.C.1.2.3.4.5 12 345",
}

func TestUsualLinesTakeTheFastPath(t *testing.T) {
	for _, line := range usualLines {
		require.True(t, requireAgreement(t, line), line)
	}
}

func TestBothMessageParsersAgreeOnEveryShortLine(t *testing.T) {
	var extend func(line string, room int)
	extend = func(line string, room int) {
		if requireAgreement(t, line); room > 0 {
			for _, c := range "a1 \t\r" {
				extend(line+string(c), room-1)
			}
		}
	}
	extend("MSG", 8)
	extend("HMSG a", 8)
}

func TestBothMessageParsersAgreeOnDamagedLines(t *testing.T) {
	piece := rapid.OneOf(
		rapid.SampledFrom([]string{"", " ", "\t", "\r", "\x00", "\xff", "/", ":", "H", "18446744073709551616", "4294967296"}),
		rapid.StringMatching(`[0-9]{1,21}`),
	)
	rapid.Check(t, func(t *rapid.T) {
		line := rapid.SampledFrom(usualLines).Draw(t, "line")
		for range 4 {
			from := rapid.IntRange(0, len(line)).Draw(t, "from")
			to := min(from+rapid.IntRange(0, 2).Draw(t, "cut"), len(line))
			line = strings.Join([]string{line[:from], line[to:]}, piece.Draw(t, "piece"))
			requireAgreement(t, line)
		}
	})
}

func FuzzMessageParsersAgree(f *testing.F) {
	for _, line := range usualLines {
		f.Add(line)
	}
	f.Add("MSG a 18446744073709551616 0")
	f.Add("MSG a 1 4294967296")
	f.Add("MSG a 1 999999999")
	f.Add("HMSG a 1 2 1")
	f.Fuzz(func(t *testing.T, line string) { requireAgreement(t, line) })
}
