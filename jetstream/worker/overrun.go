package worker

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream"
)

// overrunAfter is how long a handler may run on after its Timeout before that is reported.
const overrunAfter = time.Second

// overrunWatch reports a handler that ignores its Timeout. A slot reuses its timer.
type overrunWatch struct {
	timer   *time.Timer
	current atomic.Pointer[jetstream.Msg]
}

func (w *overrunWatch) begin(r *run, m *jetstream.Msg) {
	w.current.Store(m)
	after := clock.Sum(r.cfg.Timeout, overrunAfter)
	if w.timer != nil {
		w.timer.Reset(after)
		return
	}
	w.timer = time.AfterFunc(after, func() {
		if m := w.current.Load(); m != nil {
			r.problems.report(Problem{
				Kind: ProblemOverrun,
				Detail: fmt.Sprintf("the handler of message %d on %q still runs after its Timeout of %v, and keeps its slot and its lease",
					m.Metadata().StreamSeq, m.Subject(), r.cfg.Timeout),
				Cure: "make the handler return when its context ends",
			})
		}
	})
}

func (w *overrunWatch) end() {
	w.timer.Stop()
	w.current.Store(nil)
}
