package worker_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/jstest"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// resultLog has the results of a worker's attempts in the order of their starts. The order of
// the Finished hooks would not do: a retry can be over before the hook of its failure is called.
type resultLog struct {
	mu    sync.Mutex
	all   []*loggedAttempt
	byMsg map[*jetstream.Msg]*loggedAttempt
}

type loggedAttempt struct {
	streamSeq uint64
	inHandler bool
	result    *worker.Result
}

func (l *resultLog) hook() worker.Hook {
	l.byMsg = make(map[*jetstream.Msg]*loggedAttempt)
	return worker.Hook{
		Started: func(ctx context.Context, m *jetstream.Msg, _ worker.Attempt) context.Context {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.byMsg[m] = &loggedAttempt{streamSeq: m.Metadata().StreamSeq}
			l.all = append(l.all, l.byMsg[m])
			return ctx
		},
		Finished: func(_ context.Context, m *jetstream.Msg, r worker.Result) {
			l.update(m, func(a *loggedAttempt) { a.result = &r })
		},
	}
}

// update ignores a message that a middleware has put in the place of the worker's.
func (l *resultLog) update(m *jetstream.Msg, change func(*loggedAttempt)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.byMsg[m]; a != nil {
		change(a)
	}
}

// list holds a result back while an earlier attempt at its message is being settled.
func (l *resultLog) list() (results []worker.Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	settling := make(map[uint64]bool)
	for _, a := range l.all {
		switch {
		case a.result == nil && !a.inHandler:
			settling[a.streamSeq] = true
		case a.result != nil && !settling[a.streamSeq]:
			results = append(results, *a.result)
		}
	}
	return results
}

func (l *resultLog) len() int { return len(l.list()) }

func TestResultsAreListedInTheOrderOfTheAttempts(t *testing.T) {
	t.Parallel()
	var log resultLog
	hook := log.hook()
	failure, _ := jstest.NewMsg(jstest.Delivery{})
	retry, _ := jstest.NewMsg(jstest.Delivery{})
	hook.Started(t.Context(), failure, worker.Attempt{})
	hook.Started(t.Context(), retry, worker.Attempt{})
	hook.Finished(t.Context(), retry, worker.Result{Outcome: worker.Acked})
	assert.Empty(t, log.list())
	hook.Finished(t.Context(), failure, worker.Result{Outcome: worker.Retried})
	assert.Equal(t, []worker.Outcome{worker.Retried, worker.Acked}, outcomes(log.list()))
}
