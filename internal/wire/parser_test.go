package wire

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// parsed is a frame that has been copied out of the parser.
type parsed struct {
	Op                                 Op
	SID                                uint64
	Subject, Reply, Header, Data, Text string
}

// feed gives the parser the input in reads of at most the sizes, which repeat.
func feed(p *Parser, input string, sizes ...int) (frames []parsed, err error) {
	var f Frame
	for i := 0; input != ""; i++ {
		n := copy(p.Space(), input[:min(sizes[i%len(sizes)], len(input))])
		if n == 0 {
			panic("the parser offers no space")
		}
		input = input[n:]
		p.Filled(n)
		for {
			ok, err := p.Next(&f)
			if err != nil {
				return frames, err
			}
			if !ok {
				break
			}
			frames = append(frames, parsed{f.Op, f.SID, string(f.Subject), string(f.Reply), string(f.Header()), string(f.Data()), string(f.Text)})
		}
	}
	return frames, nil
}

const whole = math.MaxInt

var goodFrames = map[string]parsed{
	"PING\r\n":                             {Op: OpPing},
	"pong\r\n":                             {Op: OpPong},
	"+OK\n":                                {Op: OpOK},
	"INFO {\"a\": 1} \r\n":                 {Op: OpInfo, Text: `{"a": 1} `},
	"-ERR 'Stale Connection'\r\n":          {Op: OpErr, Text: "Stale Connection"},
	"MSG a.b 1 2\r\nhi\r\n":                {Op: OpMsg, SID: 1, Subject: "a.b", Data: "hi"},
	"MSG a 1 0\r\n\r\n":                    {Op: OpMsg, SID: 1, Subject: "a"},
	"MSG 1 2 3 4\r\nfour\r\n":              {Op: OpMsg, SID: 2, Subject: "1", Reply: "3", Data: "four"},
	"msg\ta  7\t r  1 \r\nx\r\n":           {Op: OpMsg, SID: 7, Subject: "a", Reply: "r", Data: "x"},
	"MSG a 1 6\r\nPING\r\n\r\n":            {Op: OpMsg, SID: 1, Subject: "a", Data: "PING\r\n"},
	"MSG é 18446744073709551615 0\r\n\r\n": {Op: OpMsg, SID: math.MaxUint64, Subject: "é"},

	"HMSG a 1 r 12 14\r\nNATS/1.0\r\n\r\nhi\r\n":  {Op: OpMsg, SID: 1, Subject: "a", Reply: "r", Header: "NATS/1.0\r\n\r\n", Data: "hi"},
	"HMSG a 1  16 16\r\nNATS/1.0 503\r\n\r\n\r\n": {Op: OpMsg, SID: 1, Subject: "a", Header: "NATS/1.0 503\r\n\r\n"},
}

var badFrames = map[string]error{
	"\r\n":                             ErrProtocol,
	"HTTP/1.1 400 Bad Request\r\n":     ErrProtocol,
	"PINGS\r\n":                        ErrProtocol,
	"MSG\r\n":                          ErrProtocol,
	"MSG a 1\r\n":                      ErrProtocol,
	"MSG a x 0\r\n":                    ErrProtocol,
	"MSG a 1 -1\r\n":                   ErrProtocol,
	"MSG a 1 r extra 0\r\n":            ErrProtocol,
	"MSG a 1 r\textra 0\r\n":           ErrProtocol,
	"MSG a 1 18446744073709551616\r\n": ErrProtocol,
	"MSG a 1 1\r\nab\r\n":              ErrProtocol,
	"HMSG a 1 3\r\n":                   ErrProtocol,
	"HMSG a 1 3 2\r\n":                 ErrProtocol,
	"MSG a 1 100663297\r\n":            ErrFrameTooLarge,
	"MSG a 1 4294967296\r\n":           ErrFrameTooLarge,
	"MSG a 1 18446744073709551615\r\n": ErrFrameTooLarge,
}

func TestParserReadsEachFrameAtEverySplit(t *testing.T) {
	t.Parallel()
	for input, want := range goodFrames {
		for size := 1; size <= len(input)+1; size++ {
			got, err := feed(new(Parser), input+input, size)
			require.NoError(t, err, "%q in reads of %d", input, size)
			require.Equal(t, []parsed{want, want}, got, "%q in reads of %d", input, size)
		}
	}
}

func TestParserRejectsBadFrames(t *testing.T) {
	t.Parallel()
	for input, want := range badFrames {
		for _, size := range []int{1, whole} {
			got, err := feed(new(Parser), Ping+input+Pong, size)
			assert.ErrorIs(t, err, want, "%q", input)
			assert.Equal(t, []parsed{{Op: OpPing}}, got, "%q", input)
		}
	}
	_, err := feed(new(Parser), message(largeBody, largeBody+1), 1000)
	assert.ErrorIs(t, err, ErrProtocol, "a large message that overruns")
}

func message(announced, actual int) string {
	return fmt.Sprintf("MSG a 1 %d\r\n%s\r\n", announced, pattern(actual))
}

// pattern has a prime period, so that a misplaced piece shows.
func pattern(size int) string {
	const period = "0123456\r\nPING"
	return strings.Repeat(period, size/len(period)+1)[:size]
}

func TestParserLineLimits(t *testing.T) {
	t.Parallel()
	for op, limit := range map[string]int{"-ERR ": MaxLine, "INFO ": MaxInfo} {
		line := op + strings.Repeat("x", limit-len(op))
		for _, sizes := range [][]int{{whole}, {1000}, {limit + 1, 1}} {
			got, err := feed(new(Parser), line+CRLF, sizes...)
			require.NoError(t, err)
			assert.Len(t, got, 1)

			_, err = feed(new(Parser), line+"x"+CRLF, sizes...)
			assert.ErrorIs(t, err, ErrFrameTooLarge)

			var p Parser
			_, err = feed(&p, line+line+line+line, sizes...)
			assert.ErrorIs(t, err, ErrFrameTooLarge, "a line that never ends")
			assert.LessOrEqual(t, len(p.buf), 2*limit)
		}
	}
}

func TestParserTakesMemoryAsBytesArrive(t *testing.T) {
	t.Parallel()
	var p Parser
	_, err := feed(&p, fmt.Sprintf("MSG a 1 %d\r\nxyz", MaxBody), whole)
	require.NoError(t, err)
	assert.LessOrEqual(t, cap(p.large.Body)+len(p.buf), trustedBody+minBuffer)

	const size = 2*trustedBody + 1
	got, err := feed(new(Parser), message(size, size)+Ping, 100_000)
	require.NoError(t, err)
	require.Len(t, got, 2)
	assert.Zero(t, strings.Compare(pattern(size), got[0].Data))
}

func TestParserBufferFollowsTheTraffic(t *testing.T) {
	t.Parallel()
	var p Parser
	burst := strings.Repeat(message(1000, 1000), 2000)
	_, err := feed(&p, burst, whole)
	require.NoError(t, err)
	assert.Len(t, p.buf, maxBuffer)

	_, err = feed(&p, strings.Repeat(Ping, 10*shrinkAfterReads), len(Ping))
	require.NoError(t, err)
	assert.Len(t, p.buf, minBuffer)

	_, err = feed(&p, burst+"PI", whole)
	require.NoError(t, err)
	p.Shrink()
	got, err := feed(&p, "NG\r\n", whole)
	require.NoError(t, err)
	assert.Equal(t, []parsed{{Op: OpPing}}, got, "half a frame survives Shrink")
	p.Shrink()
	assert.Len(t, p.Space(), minBuffer)
}

func TestOwnedBodyOutlivesTheParser(t *testing.T) {
	t.Parallel()
	var p Parser
	input := message(largeBody, largeBody)
	_, err := feed(&p, strings.TrimSuffix(input, CRLF), 1000)
	require.NoError(t, err)
	p.Filled(copy(p.Space(), CRLF))
	var f Frame
	ok, err := p.Next(&f)
	require.NoError(t, err)
	require.True(t, ok)
	require.True(t, f.Owned)
	assert.Equal(t, len("a")+largeBody, f.Size())

	_, err = feed(&p, strings.ReplaceAll(input, "PING", "PONG"), 1000)
	require.NoError(t, err)
	assert.Equal(t, pattern(largeBody), string(f.Body))
}

func TestParserReturnsAnyMessagesHoweverSplit(t *testing.T) {
	t.Parallel()
	near := func(n int) *rapid.Generator[int] { return rapid.IntRange(n-40, n+40) }
	bodySizes := rapid.OneOf(rapid.IntRange(0, 300), near(minBuffer), near(largeBody), rapid.IntRange(0, 3*largeBody))
	rapid.Check(t, func(t *rapid.T) {
		var input strings.Builder
		var want []parsed
		for i, size := range rapid.SliceOfN(bodySizes, 1, 8).Draw(t, "bodies") {
			body, header := pattern(size), rapid.IntRange(0, size).Draw(t, "header")
			subject, reply := fmt.Sprint("s.", size), rapid.SampledFrom([]string{"", "r", "$JS.ACK.S.C.1.2.3.4.5"}).Draw(t, "reply")
			fmt.Fprintf(&input, "HMSG %s %d %s %d %d\r\n%s\r\nPING\r\n", subject, i, reply, header, size, body)
			want = append(want, parsed{OpMsg, uint64(i), subject, reply, body[:header], body[header:], ""}, parsed{Op: OpPing})
		}
		reads := rapid.SliceOfN(rapid.IntRange(1, 2*largeBody), 1, 6).Draw(t, "reads")
		got, err := feed(new(Parser), input.String(), reads...)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestParserDoesNotAllocate(t *testing.T) {
	const input = "HMSG a 1 $JS.ACK.S.C.1.2.3.4.5 12 14\r\nNATS/1.0\r\n\r\nhi\r\n"
	var p Parser
	var f Frame
	assert.Zero(t, testing.AllocsPerRun(200, func() {
		p.Filled(copy(p.Space(), input))
		if ok, err := p.Next(&f); !ok || err != nil {
			t.Fatal(ok, err)
		}
	}))
}

// FuzzParser puts padding between two pieces of input, so that a small input reaches large frames.
func FuzzParser(f *testing.F) {
	for input := range goodFrames {
		f.Add(input, uint32(0), input, []byte{0, 2})
	}
	for input := range badFrames {
		f.Add(Ping, uint32(0), input, []byte{1})
	}
	f.Add("MSG a 1 40000\r\n", uint32(40000), "\r\nPING\r\n", []byte{0, 200})
	f.Add("-ERR ", uint32(MaxLine-5), CRLF, []byte{255})
	f.Fuzz(func(t *testing.T, head string, padding uint32, tail string, splits []byte) {
		input := head + strings.Repeat("x", int(padding%(2*MaxLine))) + tail
		want, wantErr := feed(new(Parser), input, whole)
		if wantErr != nil && !errors.Is(wantErr, ErrProtocol) {
			require.ErrorIs(t, wantErr, ErrFrameTooLarge)
		}
		sizes := []int{1}
		for _, b := range splits {
			sizes = append(sizes, 1+int(b)*int(b)/8)
		}
		got, err := feed(new(Parser), input, sizes...)
		require.Equal(t, want, got)
		require.Equal(t, fmt.Sprint(wantErr), fmt.Sprint(err))
	})
}
