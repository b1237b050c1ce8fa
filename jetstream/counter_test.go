package jetstream

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/msg"
)

func TestAMessageThatIsNoCounterIsNotReadAsZero(t *testing.T) {
	for _, c := range [][2]string{
		{"Tag: x", `{"val":"1"}`},
		{"Nats-Incr: +1", ``},
		{"Nats-Incr: +1", `{"val":"1.5"}`},
		{"Nats-Incr: +1\r\nNats-Counter-Sources: [", `{"val":"1"}`},
		{"Nats-Incr: +1\r\nNats-Counter-Sources: {\"A\":{\"a\":\"\"}}", `{"val":"1"}`},
	} {
		_, err := parseCounter(&StoredMsg{Header: msg.ParseHeader("NATS/1.0\r\n" + c[0] + "\r\n\r\n"), Data: []byte(c[1])})
		assert.ErrorIs(t, err, ErrInvalidReply, "%q", c)
	}
}
