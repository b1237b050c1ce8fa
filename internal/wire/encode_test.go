package wire

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEncodersWriteWhatMeasureReads(t *testing.T) {
	t.Parallel()
	const header = "NATS/1.0\r\nX-Key: v\r\n\r\n"
	pub := func(p Pub) []byte { return AppendPub([]byte(Ping), &p) }
	frames := map[string][]byte{
		"PUB a.b 2\r\nhi\r\n":                    pub(Pub{Subject: "a.b", Data: []byte("hi")}),
		"PUB a r 0\r\n\r\n":                      pub(Pub{Subject: "a", Reply: "r"}),
		"PUB a in.42 3\r\n\r\n \r\n":             pub(Pub{Subject: "a", Reply: "in.", ReplyID: 42, Data: []byte("\r\n ")}),
		"HPUB a.b 22 24\r\n" + header + "hi\r\n": pub(Pub{Subject: "a.b", Header: header, Data: []byte("hi")}),
		"HPUB a r 22 22\r\n" + header + "\r\n":   pub(Pub{Subject: "a", Reply: "r", Header: header}),
		"SUB a.* 1\r\n":                          AppendSub([]byte(Ping), "a.*", "", 1),
		"SUB a workers 18446744073709551615\r\n": AppendSub([]byte(Ping), "a", "workers", math.MaxUint64),
		"UNSUB 7\r\n":                            AppendUnsub([]byte(Ping), 7, 0),
		"UNSUB 7 10\r\n":                         AppendUnsub([]byte(Ping), 7, 10),
	}
	for _, size := range []int{9, 10, 99, 100, 123, 999, 1000, 12345} {
		data := pattern(size)
		frames[fmt.Sprintf("PUB a %d\r\n%s\r\n", size, data)] = pub(Pub{Subject: "a", Data: []byte(data)})
	}
	for want, got := range frames {
		assert.Equal(t, Ping+want, string(got))
		length, publish := Measure([]byte(want + Pong))
		assert.Len(t, want, length)
		assert.Equal(t, strings.Contains(want[:4], "PUB"), publish, "%q", want)
	}
}

func TestAppendPubDoesNotAllocate(t *testing.T) {
	buf := make([]byte, 0, 4096)
	p := Pub{Subject: "a", Reply: "in.", ReplyID: 123456, Header: HeaderStart + CRLF, Data: make([]byte, 2000)}
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		if CheckPublish(p.Subject, "in.x") == nil {
			buf = AppendPub(buf[:0], &p)
		}
	}))
	assert.NotEmpty(t, buf)
}

func TestConnectIsOneLineWhateverItHolds(t *testing.T) {
	t.Parallel()
	want := Connect{Name: "a\r\nPUB b 0", Headers: true, Credentials: Credentials{User: `"`, Password: "\n"}}
	frame := AppendConnect(nil, &want)
	length, publish := Measure(frame)
	assert.Len(t, frame, length)
	assert.False(t, publish)

	var got Connect
	require.NoError(t, json.Unmarshal(frame[len("CONNECT "):], &got))
	assert.Equal(t, want, got)
	assert.Contains(t, string(frame), `"echo":false`, "the server's default is true")
	assert.NotContains(t, string(frame), "auth_token")
}

func TestParseInfo(t *testing.T) {
	t.Parallel()
	info, err := ParseInfo([]byte(`{"server_id":"N","max_payload":67108864,"connect_urls":["h:1"],"ldm":true,"new":[1]} `))
	require.NoError(t, err)
	assert.Equal(t, &Info{ServerID: "N", MaxPayload: 64 << 20, ConnectURLs: []string{"h:1"}, LameDuck: true}, info)

	for _, text := range []string{"", "{", "[]", `{"max_payload":"big"}`} {
		_, err := ParseInfo([]byte(text))
		assert.ErrorIs(t, err, ErrProtocol, text)
	}
}

func TestAQueuedPublishCanBeReadBack(t *testing.T) {
	t.Parallel()
	for _, header := range []string{"", HeaderStart + "K: v" + CRLF + CRLF} {
		for _, reply := range []string{"", "7"} {
			p := Pub{Subject: "é.1", Reply: reply, Header: header, Data: []byte("\r\n 12")}
			frame := AppendPub(nil, &p)
			size, hasHeader := PubSize(frame)
			assert.Equal(t, p.BodySize(), size)
			assert.Equal(t, header != "", hasHeader)
			gotSubject, gotReply := PubSubjects(frame)
			assert.Equal(t, []string{p.Subject, reply}, []string{gotSubject, gotReply})
		}
	}
}
