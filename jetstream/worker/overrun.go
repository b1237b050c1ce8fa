package worker

import (
	"fmt"
	"sync"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream"
)

// overrunAfter is how long a handler may run on after its Timeout before that is reported.
const overrunAfter = time.Second

// overrunWatch reports a handler that ignores its Timeout. Each slot has one, and reuses its timer.
type overrunWatch struct {
	problems *reporter
	timer    *time.Timer

	mu      sync.Mutex
	current *jetstream.Msg
	timeout time.Duration
}

func (w *overrunWatch) begin(m *jetstream.Msg, timeout time.Duration) {
	w.watch(m, timeout)
	if after := clock.Sum(timeout, overrunAfter); w.timer == nil {
		w.timer = time.AfterFunc(after, w.report)
	} else {
		w.timer.Reset(after)
	}
}

func (w *overrunWatch) end() {
	w.timer.Stop()
	w.watch(nil, 0)
}

func (w *overrunWatch) watch(m *jetstream.Msg, timeout time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.current, w.timeout = m, timeout
}

func (w *overrunWatch) report() {
	w.mu.Lock()
	m, timeout := w.current, w.timeout
	w.mu.Unlock()
	if m != nil {
		w.problems.report(Problem{
			Kind: ProblemOverrun,
			Detail: fmt.Sprintf("the handler of message %d on %q still runs after its Timeout of %v, and keeps its slot and its lease",
				m.Metadata().StreamSeq, m.Subject(), timeout),
			Cure: "make the handler return when its context ends",
		})
	}
}
