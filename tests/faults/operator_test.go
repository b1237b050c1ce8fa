//go:build unix

package faults_test

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/retries"
)

const operatorPeriod = 500 * time.Millisecond

// operate runs and cancels retries and replays dead letters, through the relays and whatever
// the faults, until stop is called. What fails is tried again in the next period.
func (r *rig) operate() (stop func()) {
	js := r.client()
	chores := []func(context.Context){(&replayer{js: js}).replayNew}
	for _, l := range r.ledgers {
		chores = append(chores, func(ctx context.Context) { steerRetries(ctx, js, l) })
	}
	var loops []func(context.Context)
	for _, chore := range chores {
		loops = append(loops, func(ctx context.Context) {
			for pulse := time.Tick(operatorPeriod); ctx.Err() == nil; <-pulse {
				chore(ctx)
			}
		})
	}
	return r.inBackground(loops...)
}

func openRetries(ctx context.Context, js *jetstream.Client, of *workload) (*retries.Queue, error) {
	consumer, err := js.Consumer(ctx, streamName, of.name)
	if err != nil {
		return nil, err
	}
	return retries.Open(ctx, consumer)
}

// steerRetries acts on one retry at a time, so that the ledger knows which job a cancel may have removed.
func steerRetries(ctx context.Context, js *jetstream.Client, l *ledger) {
	queue, err := openRetries(ctx, js, l.of)
	if err != nil {
		return
	}
	for retry, err := range queue.List(ctx, nil) {
		if err != nil {
			continue
		}
		j, _ := parseJob(retry.Data)
		it := &retries.Filter{MinID: retry.ID, MaxID: retry.ID}
		switch j.fate {
		case hurried:
			n, _ := queue.RunNow(ctx, it)
			l.ranNow(n)
		case unwanted:
			began := now()
			if n, err := queue.Cancel(ctx, it); n > 0 || err != nil {
				l.cancelled(j.id, began, n > 0)
			}
		default:
		}
	}
}

// replayer replays the letters of curable jobs.
type replayer struct {
	js *jetstream.Client
	// next is the ID of the first letter that it has not dealt with.
	next uint64
}

func (p *replayer) replayNew(ctx context.Context) {
	letters, err := deadletter.Open(ctx, p.js, streamName, &deadletter.Config{MustExist: true})
	if err != nil {
		return
	}
	next := p.next
	_, err = letters.Replay(ctx, &deadletter.Filter{MinID: next, ErrorContains: string(curable)},
		&deadletter.ReplayOptions{Rate: -1, OnReplayed: func(id uint64) { next = max(next, id+1) }})
	if err == nil {
		p.next = next
	}
}
