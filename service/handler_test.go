package service

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/msg"
)

func TestOnlyAnErrorReplyIsShownToTheCaller(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		err    error
		shown  string
		hidden bool
	}{
		{&Error{Code: 404, Description: "no such part"}, "404: no such part", false},
		{fmt.Errorf("table parts: %w", &Error{Code: 404, Description: "no such part"}), "404: no such part", false},
		{errors.Join(ErrNoReply, &Error{Code: 409, Description: "busy"}), "409: busy", false},
		{&Error{Description: " \n"}, "500: error", false},
		{&Error{Code: 400, Description: "one\r\nAdmin: yes\x1b[2J\xff"}, `400: one\r\nAdmin: yes\x1b[2J\xff`, false},
		{errors.New("password=secret"), "500: internal error", true},
		{(*Error)(nil), "500: internal error", true},
	} {
		o := outcomeOf(&msg.Msg{Data: []byte("unused")}, c.err)
		require.NoError(t, o.reply.Header.Err())
		assert.Equal(t, c.shown, errorIn(o.reply).summary())
		assert.Empty(t, o.reply.Data)
		assert.Equal(t, c.hidden, o.hidden != nil, c.shown)
	}
	assert.Equal(t, outcome{}, outcomeOf(nil, fmt.Errorf("another shard: %w", ErrNoReply)))
	assert.Equal(t, outcome{reply: new(msg.Msg)}, outcomeOf(nil, nil))
}

func TestCheckReplyReadsEitherField(t *testing.T) {
	t.Parallel()
	for fields, want := range map[string]string{
		"Nats-Service-Error: gone\r\nNats-Service-Error-Code: 410":  "service: error 410: gone",
		"Nats-Service-Error: gone\r\nNats-Service-Error-Code: GONE": "service: error GONE: gone",
		"Nats-Service-Error: \x1b[2J":                               `service: error 0: \x1b[2J`,
		"Nats-Service-Error-Code: 410":                              "service: error 410: ",
	} {
		reply, err := CheckReply(&msg.Msg{Header: msg.ParseHeader("NATS/1.0\r\n" + fields + "\r\n\r\n")}, nil)
		assert.Nil(t, reply)
		assert.EqualError(t, err, want)
	}
	sound := &msg.Msg{Data: []byte("17")}
	reply, err := CheckReply(sound, nil)
	require.NoError(t, err)
	assert.Same(t, sound, reply)
	_, err = CheckReply(nil, context.Canceled)
	assert.Same(t, context.Canceled, err)
}

func TestJSONTellsTheCallerWhatIsWrong(t *testing.T) {
	t.Parallel()
	type order struct {
		Count int       `json:"count"`
		Due   time.Time `json:"due"`
	}
	h := JSON(func(_ context.Context, _ *msg.Msg, o *order) (int, error) { return o.Count + 1, nil })
	for request, want := range map[string]string{`{"count":6,"other":1}`: "7", ``: "1"} {
		reply, err := h(t.Context(), &msg.Msg{Data: []byte(request)})
		require.NoError(t, err)
		assert.Equal(t, want, string(reply.Data))
	}
	for request, want := range map[string]string{
		`{"count"`:         "400: the request is not JSON: unexpected end of JSON input, at byte 8",
		`{"count":"six"}`:  `400: the field "count" must not be a JSON string`,
		`[]`:               "400: the request must not be a JSON array",
		`null`:             "400: the request must not be null",
		`{"due":"Monday"}`: "400: the request has an invalid value",
	} {
		assert.Equal(t, want, errorIn(outcomeOf(h(t.Context(), &msg.Msg{Data: []byte(request)})).reply).summary())
	}

	unencodable := JSON(func(context.Context, *msg.Msg, struct{}) (chan int, error) { return nil, nil })
	assert.ErrorContains(t, outcomeOf(unencodable(t.Context(), new(msg.Msg))).hidden, "encoding the reply")
}

func TestCountsAddUpAndReset(t *testing.T) {
	t.Parallel()
	var c counter
	c.addRequest(time.Second, nil)
	c.addRequest(3*time.Second, &Error{Code: 404, Description: strings.Repeat("é", 2*maxLastError)})
	assert.Equal(t, EndpointStats{
		NumRequests: 2, NumErrors: 1, LastError: "404: " + strings.Repeat("é", maxLastError-5),
		ProcessingTime: 4 * time.Second, AverageProcessingTime: 2 * time.Second,
	}, c.read(0))

	assert.EqualValues(t, 4, c.read(3).NumErrors)
	assert.EqualValues(t, 4, c.read(3).NumErrors, "a drop counts once")
	c.reset(5)
	assert.Zero(t, c.read(5))
	assert.EqualValues(t, 1, c.read(6).NumErrors)
}
