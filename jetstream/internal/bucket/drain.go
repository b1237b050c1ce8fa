package bucket

import (
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/jetstream"
)

func engine(js *jetstream.Client) *conn.Conn { return (*conn.Conn)(js.Conn()) }

// EnterUserCode marks the calling goroutine, until leave is called, as one that runs the user's
// code within a call that a drain waits for. A drain which that code starts then does not wait.
func EnterUserCode(js *jetstream.Client) (leave func()) { return engine(js).EnterLoop() }

// HoldDrain makes a drain of the connection wait until release is called. It is for a change
// of several requests, which would leave a store untidy if the connection closed between them.
func HoldDrain(js *jetstream.Client) (release func()) {
	e := engine(js)
	h := &drainHold{e}
	e.Adopt(h) // If the connection is closing, the change's requests say so.
	return h.release
}

// drainHold is a member of a connection that receives nothing.
type drainHold struct{ engine *conn.Conn }

func (h *drainHold) release() { h.engine.Leave(h) }

func (*drainHold) LinkUp()                       {}
func (*drainHold) LinkDown()                     {}
func (*drainHold) Refused(*conn.PermissionError) {}
func (*drainHold) Drain()                        {}
func (*drainHold) Close(error)                   {}
