// Package msg holds a NATS message, its headers and its JetStream metadata. It does no I/O.
package msg

import (
	"bytes"
	"strings"
)

// Msg is a NATS message. One that was received belongs to the caller for as long
// as the caller likes.
type Msg struct {
	// Subject is where the message is published. Reply is where an answer goes, if anywhere.
	Subject, Reply string
	Header         Header
	Data           []byte
}

// Clone returns a copy that shares no memory with m. Small received messages share blocks of memory, so
// keeping one can keep up to 16 KiB alive. Clone a message that is kept for long, as in a cache.
func (m *Msg) Clone() *Msg {
	return &Msg{
		Subject: strings.Clone(m.Subject),
		Reply:   strings.Clone(m.Reply),
		Header:  Header{block: strings.Clone(m.Header.block), invalid: m.Header.invalid},
		Data:    bytes.Clone(m.Data),
	}
}
