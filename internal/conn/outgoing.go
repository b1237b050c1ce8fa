package conn

import (
	"fmt"

	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

// Outgoing checks a user's message and returns it ready to be queued.
func Outgoing(m *msg.Msg) (wire.Pub, error) {
	if m == nil {
		return wire.Pub{}, fmt.Errorf("%w: the message is nil", wire.ErrInvalidSubject)
	}
	if err := wire.CheckPublish(m.Subject, m.Reply); err != nil {
		return wire.Pub{}, err
	}
	return wire.Pub{Subject: m.Subject, Reply: m.Reply, Header: m.Header.String(), Data: m.Data}, m.Header.Err()
}
