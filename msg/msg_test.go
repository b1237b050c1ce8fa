package msg_test

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/msg"
)

func TestCloneSharesNoMemory(t *testing.T) {
	t.Parallel()
	m := &msg.Msg{Subject: "orders", Reply: "inbox", Data: []byte("data")}
	m.Header.Set("A", "1")
	m.Header.Set("not valid", "2")
	c := m.Clone()

	assert.Equal(t, m, c)
	assert.NotSame(t, &m.Data[0], &c.Data[0])
	assert.NotSame(t, unsafe.StringData(m.Subject), unsafe.StringData(c.Subject))
	assert.NotSame(t, unsafe.StringData(m.Reply), unsafe.StringData(c.Reply))
	assert.NotSame(t, unsafe.StringData(m.Header.String()), unsafe.StringData(c.Header.String()))
}
