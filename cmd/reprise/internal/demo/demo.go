// Package demo shows failed orders coming back on time.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
)

var policy = ack.Exponential{Base: 250 * time.Millisecond, Factor: 2}

// Run plays the demo in a stream of its own, which it removes even if ctx ends.
func Run(ctx context.Context, js *jetstream.Client, out io.Writer) (err error) {
	stream := "REPRISE_DEMO_" + reprise.NewID()
	// An interrupt must not come between a request to create and its answer.
	whole := context.WithoutCancel(ctx)
	if _, err := js.CreateStream(whole, jetstream.StreamConfig{Name: stream, Subjects: []string{stream + ".>"}, MaxBytes: 1 << 20}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, js.DeleteStream(whole, stream)) }()
	consumer, err := js.CreateConsumer(whole, stream, jetstream.ConsumerConfig{Durable: "billing"})
	if err != nil {
		return err
	}
	failures := map[string]int{"1001": 0, "1002": 1, "1003": 0, "1004": 3, "1005": 2}
	for _, order := range []string{"1001", "1002", "1003", "1004", "1005"} {
		if _, err := js.Publish(ctx, stream+".orders", []byte(order), nil); err != nil {
			return err
		}
	}

	const row = "%6s  %5s  %7s  %6s  %8s  %7s  %s\n"
	fmt.Fprintf(out, row, "TIME", "ORDER", "ATTEMPT", "ASKED", "MEASURED", "BACKLOG", "RESULT")
	start, left, failedAt := time.Now(), len(failures), map[string]time.Time{}
	for m, err := range consumer.Messages(ctx, nil) {
		if err != nil {
			return err
		}
		now, order, n := time.Now(), string(m.Data()), int(m.Metadata().NumDelivered)
		asked, measured, result := "-", "-", "paid"
		if n > 1 {
			asked = policy.Delay(ack.Attempt{N: n - 1}).String()
			measured = now.Sub(failedAt[order]).Round(time.Millisecond).String()
		}
		if n <= failures[order] {
			delay := policy.Delay(ack.Attempt{N: n})
			failedAt[order], result = time.Now(), "the bank is busy: retry in "+delay.String()
			err = m.NakWithDelay(delay)
		} else {
			left--
			err = m.AckConfirmed(ctx)
		}
		backlog, countErr := consumer.Backlog(ctx)
		if err := errors.Join(err, countErr); err != nil {
			return err
		}
		fmt.Fprintf(out, row, fmt.Sprintf("%.2fs", now.Sub(start).Seconds()), order, fmt.Sprint(n), asked, measured, fmt.Sprint(backlog.Total()), result)
		if left == 0 {
			break
		}
	}
	return ctx.Err()
}
