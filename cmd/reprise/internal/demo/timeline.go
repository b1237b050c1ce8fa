package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/cmd/reprise/internal/show"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// timeline prints a row for each attempt.
type timeline struct {
	out      io.Writer
	table    show.Table
	consumer *jetstream.Consumer
	attempts <-chan attempt
	ended    <-chan error

	// open counts the orders that are neither paid nor dead.
	open   int
	began  time.Time
	before map[string]attempt

	paid, retries int
	latest        time.Duration
}

func newTimeline(out io.Writer, c *jetstream.Consumer, attempts <-chan attempt, ended <-chan error) *timeline {
	t := &timeline{out: out, consumer: c, attempts: attempts, ended: ended, before: make(map[string]attempt)}
	for _, title := range []string{"TIME", "ORDER", "ATTEMPT", "ASKED", "MEASURED", "BACKLOG"} {
		t.table.Columns = append(t.table.Columns, show.Column{Title: title, Right: true, Width: 6})
	}
	t.table.Columns = append(t.table.Columns, show.Column{Title: "RESULT"})
	return t
}

// finish prints attempts until no order is open.
func (t *timeline) finish(ctx context.Context) error {
	for t.open > 0 {
		if err := t.next(ctx); err != nil {
			return err
		}
	}
	return nil
}

// next waits for an attempt and prints it.
func (t *timeline) next(ctx context.Context) error {
	select {
	case a := <-t.attempts:
		return t.print(ctx, a)
	case err := <-t.ended:
		return cmp.Or(err, errors.New("the worker has stopped"))
	case <-time.After(attemptTimeout):
		return fmt.Errorf("no order has reached the worker for %v", attemptTimeout)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *timeline) print(ctx context.Context, a attempt) error {
	if t.began.IsZero() {
		t.began = a.at
	}
	asked, measured := "-", "-"
	if before := t.before[a.order]; before.Outcome == worker.Retried {
		waited := a.at.Sub(before.at)
		asked, measured = fmt.Sprint(before.Delay.Milliseconds(), "ms"), fmt.Sprint(waited.Milliseconds(), "ms")
		t.retries++
		t.latest = max(t.latest, waited-before.Delay)
	}
	t.before[a.order] = a

	result := a.Outcome.String()
	switch a.Outcome {
	case worker.Acked:
		t.open--
		t.paid++
		result = "paid"
	case worker.Retried:
		result = fmt.Sprintf("%v, retry in %v", a.Err, a.Delay)
	case worker.DeadLettered:
		t.open--
		result = fmt.Sprintf("%v, dead letter", a.Err)
	}
	backlog, err := t.backlog(ctx)
	if err != nil {
		return err
	}
	t.table.Add(fmt.Sprintf("%.2fs", a.at.Sub(t.began).Seconds()), a.order, strconv.Itoa(a.Attempt.N), asked, measured, strconv.FormatUint(backlog, 10), result)
	return t.table.Flush(t.out)
}

// backlog reads the backlog from the server. It retries for a moment, in case an ack is still on
// its way.
func (t *timeline) backlog(ctx context.Context) (uint64, error) {
	for tries := 10; ; tries-- {
		b, err := worker.ReadBacklog(ctx, t.consumer)
		if err != nil || tries == 0 || int(b.Total()) <= t.open {
			return b.Total(), err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (t *timeline) summary() string {
	return fmt.Sprintf("%d retries came back, none more than %dms late.\n%d orders are paid", t.retries, ack.Millis(t.latest), t.paid)
}
