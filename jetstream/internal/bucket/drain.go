package bucket

import (
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/jetstream"
)

func engine(js *jetstream.Client) *conn.Conn { return (*conn.Conn)(js.Conn()) }

// EnterUserCode marks the calling goroutine as running the user's code inside a call that a drain
// waits for, until leave is called. If that code starts a drain, the drain does not wait for the
// call, which would deadlock.
func EnterUserCode(js *jetstream.Client) (leave func()) { return engine(js).EnterLoop() }

// HoldDrain makes a drain of the connection wait until release is called. Use it around a change
// that takes several requests, and would be left half done if the connection closed between them.
func HoldDrain(js *jetstream.Client) (release func()) {
	e := engine(js)
	h := &drainHold{e}
	e.Adopt(h) // If the connection is closing, the change's requests say so.
	return h.release
}

// drainHold registers with the connection only so that a drain waits for it. It ignores all events.
type drainHold struct{ engine *conn.Conn }

func (h *drainHold) release() { h.engine.Leave(h) }

func (*drainHold) LinkUp()                       {}
func (*drainHold) LinkDown()                     {}
func (*drainHold) Refused(*conn.PermissionError) {}
func (*drainHold) Drain()                        {}
func (*drainHold) Close(error)                   {}
