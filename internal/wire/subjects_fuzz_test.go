package wire

import (
	"cmp"
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzAPubFrameTellsWhatItWasMadeFrom(f *testing.F) {
	f.Add("a.b", "", uint64(0), false, []byte("x"))
	f.Add("a", "_INBOX.r.", uint64(0), false, []byte{})
	f.Add("1", "2", uint64(7), false, []byte("\r\nPUB a 0\r\n"))
	f.Add("HPUB", "", uint64(0), true, []byte(" "))
	f.Add("a.*", "r", uint64(0), true, []byte{})
	f.Fuzz(func(t *testing.T, subject, reply string, replyID uint64, withHeader bool, data []byte) {
		if CheckPublish(subject, reply) != nil {
			return
		}
		p := Pub{Subject: subject, Reply: reply, ReplyID: replyID, Data: data}
		if withHeader {
			p.Header = HeaderStart + "Key: a b\r\n\r\n"
		}
		if reply != "" && replyID != 0 {
			reply += strconv.FormatUint(replyID, 10)
		}
		frame := AppendPub(nil, &p)

		gotSubject, gotReply := PubSubjects(frame)
		require.Equal(t, subject, gotSubject)
		require.Equal(t, reply, gotReply)
		size, hasHeader := PubSize(frame)
		require.Equal(t, len(p.Header)+len(data), size)
		require.Equal(t, withHeader, hasHeader)
	})
}

// A filter covers another if it matches the subjects that the other's wildcards can stand for.
func FuzzCoversAgreesWithARegularExpression(f *testing.F) {
	filters := []string{"a", "a.b", "a.*", "a.>", "*", ">", "*.b", "a.*.>", "a.b*", "a.b.c"}
	for _, filter := range filters {
		for _, other := range filters {
			f.Add(filter, other)
		}
	}
	f.Fuzz(func(t *testing.T, filter, other string) {
		if CheckFilter(filter) != nil || CheckFilter(other) != nil {
			return
		}
		// The tokens are written in hex, since a regular expression takes only UTF-8. No literal is then "new".
		spell := func(filter, star, tail string) string {
			tokens := strings.Split(filter, ".")
			for i, token := range tokens {
				tokens[i] = cmp.Or(map[string]string{"*": star, ">": tail}[token], hex.EncodeToString([]byte(token)))
			}
			return strings.Join(tokens, "/")
		}
		matches := regexp.MustCompile("^" + spell(filter, "[^/]+", ".+") + "$").MatchString
		shortest := spell(other, "new", "new")
		longerThanFilter := spell(other, "new", "new"+strings.Repeat("/new", strings.Count(filter, ".")+1))
		require.Equal(t, matches(shortest) && matches(longerThanFilter), Covers(filter, other))
	})
}
