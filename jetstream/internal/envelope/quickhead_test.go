package envelope

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// fullHead returns a head with every field but the parts.
func fullHead() []byte {
	at := time.Unix(1767225600, 1)
	line, _, _ := bytes.Cut(Encode(Letter, &Record{
		Subject: "s.a", Data: []byte("x"), Origin: Origin{Stream: "S", Consumer: "C", Domain: "D", Sequence: 42, Time: at},
		Attempts: 2, Replays: 3, Replayed: at.Add(1), FirstFailed: at.Add(2), LastFailed: at.Add(3), Error: "Get \"é\"\n",
		Snoozes: 4, SnoozeReason: "busy", Key: "k", Due: at.Add(4),
		History: []Attempt{{N: 1, Failed: at, HandlerTime: time.Second, Error: "first", Worker: "w"}, {N: 2, Error: "Get \"é\"\n"}},
	}), []byte("\n"))
	return line
}

func checkQuickHead(t *testing.T, line []byte) {
	t.Helper()
	var quick, want head
	if quick.readQuickly(line) {
		require.NoError(t, json.Unmarshal(line, &want), "%s", line)
		require.Equal(t, want, quick, "%s", line)
	}
}

func TestAHeadThatIsReadQuicklyIsReadAsJSONHasIt(t *testing.T) {
	t.Parallel()
	line := fullHead()
	require.True(t, new(head).readQuickly(line))
	for i := range line {
		checkQuickHead(t, line[:i])
		checkQuickHead(t, slices.Concat(line[:i], line[i+1:]))
		for _, c := range []byte("09-.\"\\,:{}[] \x00\xff") {
			checkQuickHead(t, slices.Concat(line[:i], []byte{c}, line[i:]))
			checkQuickHead(t, slices.Concat(line[:i], []byte{c}, line[i+1:]))
		}
	}
}

func FuzzQuickHead(f *testing.F) {
	f.Add(fullHead())
	f.Fuzz(checkQuickHead)
}
