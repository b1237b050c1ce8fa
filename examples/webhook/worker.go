package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// tenantOf reads a subject of the form "hooks.<tenant>".
var tenantOf = worker.KeyFromToken(1)

// deliver posts each message to its tenant's endpoint.
func deliver(baseURL string) worker.Handler {
	return func(ctx context.Context, m *jetstream.Msg) error {
		endpoint := baseURL + "/" + url.PathEscape(tenantOf(m))
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, bytes.NewReader(m.Data()))
		if err != nil {
			return ack.Permanent(err)
		}
		// Delivery is at least once. The stream and the sequence stay the same through retries and
		// replays, so they make a good idempotency key.
		req.Header.Set("Idempotency-Key", fmt.Sprint(m.Metadata().Stream, "-", m.Metadata().StreamSeq))
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()

		err = fmt.Errorf("the endpoint said %s", resp.Status)
		switch delay, asked := worker.ParseRetryAfter(resp.Header.Get("Retry-After")); {
		case resp.StatusCode/100 == 2:
			return nil
		case asked && resp.StatusCode == http.StatusTooManyRequests:
			return ack.Snooze(min(delay, time.Hour), err) // The endpoint works, so this uses up no attempt.
		case asked:
			return ack.RetryAfter(min(delay, time.Hour), err)
		case resp.StatusCode >= 500, resp.StatusCode == http.StatusTooManyRequests, resp.StatusCode == http.StatusRequestTimeout:
			return err
		}
		return ack.Permanent(err)
	}
}

// work is the whole worker. Its delays are short so that the example ends soon.
func work(ctx context.Context, js *jetstream.Client, baseURL string, narrator worker.Hook) error {
	consumer, err := worker.CreateConsumer(ctx, js, "HOOKS", "sender")
	if err != nil {
		return err
	}
	letters, err := deadletter.Open(ctx, js, "HOOKS", nil)
	if err != nil {
		return err
	}
	w, err := worker.New(deliver(baseURL), worker.Config{
		MaxAttempts: 5,
		Backoff:     ack.Exponential{Base: 100 * time.Millisecond, Jitter: 0.2},
		MaxAge:      24 * time.Hour,
		ParkAfter:   time.Minute,
		DeadLetter:  letters,
		Timeout:     10 * time.Second,
		Key:         tenantOf,
		PerKey: worker.Limits{
			Concurrency: 2, Rate: 100, Shared: true,
			Breaker: &worker.Breaker{Failures: 3, Cooldown: ack.Schedule{500 * time.Millisecond}},
		},
		Hooks: []worker.Hook{narrator},
	})
	if err != nil {
		return err
	}
	return w.Run(ctx, consumer)
}
