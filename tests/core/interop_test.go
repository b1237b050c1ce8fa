package core_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestMessagesPassBothWaysWithNatsGo(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	c := connect(t, s.URL())
	peer, err := nats.Connect(s.URL(), nats.Timeout(patience))
	require.NoError(t, err)
	defer peer.Close()
	theirs, err := peer.SubscribeSync("to.them")
	require.NoError(t, err)
	require.NoError(t, peer.FlushTimeout(patience))
	ours := c.subscribe("to.us", nil)

	data := []byte("\x00\r\n\xffdata")
	fields := nats.Header{"Many": {"1", "2"}, "many": {"3"}, "X-Empty": {""}, "Url": {"http://a:1/é b"}}
	requireFields := func(m *msg.Msg) {
		got := nats.Header{}
		for key, value := range m.Header.All() {
			got.Add(key, value)
		}
		require.Equal(t, fields, got)
		require.Equal(t, data, m.Data)
	}
	h := header("Many", "1", "many", "3", "Many", "2", "X-Empty", "", "Url", "http://a:1/é b", "Gone", "x")
	h.Del("Gone")

	served := start(func() error {
		request, err := theirs.NextMsg(patience)
		if err != nil {
			return err
		}
		assert.Equal(t, fields, request.Header)
		return request.RespondMsg(&nats.Msg{Header: fields, Data: request.Data})
	})
	reply, err := c.RequestMsg(patient(t), &msg.Msg{Subject: "to.them", Header: h, Data: data})
	require.NoError(t, err)
	require.NoError(t, testkit.Receive(t, served))
	requireFields(reply)

	asked := start(func() error {
		reply, err := peer.RequestMsg(&nats.Msg{Subject: "to.us", Header: fields, Data: data}, patience)
		if err == nil {
			assert.Equal(t, fields, reply.Header)
			assert.Equal(t, data, reply.Data)
		}
		return err
	})
	request := next(t, ours)
	requireFields(request)
	require.NoError(t, c.PublishMsg(t.Context(), &msg.Msg{Subject: request.Reply, Header: request.Header, Data: request.Data}))
	require.NoError(t, testkit.Receive(t, asked))
}

// vector is a call of nats.zig and the frames that it sent.
type vector struct {
	ID    string
	Input struct {
		Subject, Data string
		Headers       map[string]string
	}
	Sent []struct{ Line, Subject, Reply, Headers, Payload string }
}

func zigVector(t *testing.T, id string) vector {
	t.Helper()
	text, err := os.ReadFile("testdata/wire.json")
	require.NoError(t, err)
	var file struct{ Vectors []vector }
	require.NoError(t, json.Unmarshal(text, &file))
	for _, v := range file.Vectors {
		if v.ID == id {
			return v
		}
	}
	require.FailNow(t, "no such vector", id)
	return vector{}
}

func TestConnectFrameAgreesWithNatsZig(t *testing.T) {
	t.Parallel()
	v := zigVector(t, "connect")
	_, proxy, _ := proxied(t, reprise.Config{Name: "nats.zig"})
	sent := proxy.Frames()

	var want, got map[string]any
	require.NoError(t, json.Unmarshal([]byte(strings.TrimPrefix(v.Sent[0].Line, "CONNECT ")), &want))
	require.NoError(t, json.Unmarshal([]byte(sent[0].Args[0]), &got))
	assert.NotEmpty(t, got["version"])
	want["lang"], want["version"], want["echo"] = "go", got["version"], true
	delete(want, "auth_token")
	assert.Equal(t, want, got)
	assert.Equal(t, v.Sent[1].Line, sent[1].Raw)
}

func TestPublishFramesAgreeWithNatsZig(t *testing.T) {
	t.Parallel()
	c, proxy, _ := proxied(t, reprise.Config{})
	// nats.zig moves these two fields into the status line, or loses one. Here they stay fields.
	differences := map[string]string{
		"pub_status_header":    "NATS/1.0\r\nDescription: fine\r\nStatus: 200\r\n\r\n",
		"pub_description_only": "NATS/1.0\r\nDescription: fine\r\n\r\n",
	}
	for _, id := range []string{"pub", "pub_header", "pub_status_header", "pub_description_only"} {
		v := zigVector(t, id)
		m := &msg.Msg{Subject: v.Input.Subject, Data: []byte(v.Input.Data)}
		for _, key := range slices.Sorted(maps.Keys(v.Input.Headers)) {
			m.Header.Set(key, v.Input.Headers[key])
		}
		require.NoError(t, c.PublishMsg(t.Context(), m))
		c.flush()

		all := proxy.Frames()
		got, want := all[len(all)-2], v.Sent[0]
		assert.Equal(t,
			[]string{want.Subject, want.Reply, cmp.Or(differences[id], want.Headers), want.Payload},
			[]string{got.Subject, got.Reply, got.Header, got.Data}, id)
	}
}

func TestAStatusLineFromNatsZigIsRead(t *testing.T) {
	t.Parallel()
	c := connect(t, serve(t, "").URL())
	sent := zigVector(t, "pub_status_header").Sent[0]
	sub := c.subscribe(sent.Subject, nil)
	require.NoError(t, c.PublishMsg(t.Context(), &msg.Msg{Subject: sent.Subject, Header: msg.ParseHeader(sent.Headers)}))
	code, description := next(t, sub).Header.Status()
	assert.Equal(t, 200, code)
	assert.Equal(t, "fine", description)
}

func TestRequestFramesAgreeWithNatsZig(t *testing.T) {
	t.Parallel()
	v := zigVector(t, "request")
	c, proxy, _ := proxied(t, reprise.Config{})
	_, err := c.Request(patient(t), v.Input.Subject, []byte(v.Input.Data))
	require.ErrorIs(t, err, reprise.ErrNoResponders)

	sub, pub := proxy.Frames()[2], proxy.Frames()[3]
	nuid := regexp.MustCompile(`[0-9A-Za-z]{22}`).FindString(sub.Subject)
	ours := strings.NewReplacer("<nuid>.0", nuid+".1", "<nuid>", nuid) // Our counter starts at 1.
	assert.Equal(t, ours.Replace(v.Sent[0].Line), sub.Raw)
	assert.Equal(t,
		[]string{v.Sent[1].Subject, ours.Replace(v.Sent[1].Reply), v.Sent[1].Payload},
		[]string{pub.Subject, pub.Reply, pub.Data})
}
