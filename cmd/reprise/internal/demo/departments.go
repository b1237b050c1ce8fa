package demo

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// department is a stream of the shop, with what is published to it and who reads it.
type department struct {
	stream, subjects string
	// gap is the usual time between two messages, and message makes the nth.
	gap     time.Duration
	message func(n int) (subject string, body []byte, options jetstream.PublishOptions)
	jobs    []job
	// withoutWorker has consumers that no worker reads, so that the console has problems to show.
	withoutWorker []jetstream.ConsumerConfig
}

// job is a consumer with its worker.
type job struct {
	consumer string
	handle   worker.Handler
	config   worker.Config
}

// The second token of each subject is a tenant. The endpoint of downTenant never answers.
var tenants = []string{"bakery", "bikes", "books", "florist", "garden", "records", "toys"}

const downTenant = "records"

var tenantOf = worker.KeyFromToken(1)

func departments() []department {
	const second, minute, hour = time.Second, time.Minute, time.Hour
	return []department{{
		stream: "ORDERS", subjects: "orders.>", gap: 200 * time.Millisecond, message: newOrder,
		jobs: []job{
			{"billing", bill, worker.Config{MaxAttempts: 4, Backoff: ack.Exponential{Base: second / 2, Factor: 3, Jitter: 0.2}}},
			{"shipping", ship, worker.Config{MaxAttempts: 5, Backoff: ack.Schedule{8 * second}, Key: tenantOf, PerKey: worker.Limits{Ordered: true}}},
		},
		withoutWorker: []jetstream.ConsumerConfig{{Durable: "archive", AckPolicy: jetstream.AckExplicit, MaxDeliver: 3}},
	}, {
		stream: "WEBHOOKS", subjects: "webhooks.>", gap: 300 * time.Millisecond, message: newWebhook,
		jobs: []job{{"deliver", deliver, worker.Config{
			MaxAttempts: 6, Backoff: ack.Schedule{2 * second, 40 * second, 4 * minute, 12 * minute, 3 * hour},
			Key: tenantOf, PerKey: worker.Limits{Concurrency: 2, Breaker: &worker.Breaker{Failures: 15}},
		}}},
	}, {
		stream: "MAIL", subjects: "mail.>", gap: second, message: newMail,
		jobs: []job{{"send", sendMail, worker.Config{MaxAttempts: 3, Backoff: ack.Schedule{10 * minute}}}},
	}}
}

// randomBelow returns a random number from 0 to n-1.
func randomBelow[N int | time.Duration](n N) N { return rand.N(n) }

func percent(chance int) bool { return randomBelow(100) < chance }

func anyOf[T any](choices ...T) T { return choices[randomBelow(len(choices))] }

// work simulates a call to another service.
func work(ctx context.Context) error {
	return wait.Sleep(ctx, 5*time.Millisecond+randomBelow(40*time.Millisecond))
}

func traced(contentType string) (options jetstream.PublishOptions) {
	options.Header.Set("Content-Type", contentType)
	options.Header.Set("Trace-Id", fmt.Sprintf("%08x%08x", randomBelow(1<<30), randomBelow(1<<30)))
	return options
}

func newOrder(n int) (string, []byte, jetstream.PublishOptions) {
	body := fmt.Appendf(nil, `{"order":%d,"currency":%q,"items":[{"sku":"A-%d","quantity":%d,"price":%d.90}],"gift":%t}`,
		10_000+n, anyOf("EUR", "USD", "JPY"), 100+randomBelow(900), 1+randomBelow(4), 4+randomBelow(80), percent(10))
	return "orders." + anyOf(tenants...) + ".placed", body, traced("application/json")
}

func bill(ctx context.Context, m *jetstream.Msg) error {
	seq := m.Metadata().StreamSeq
	switch err := work(ctx); {
	case err != nil:
		return err
	case seq%23 == 0:
		return fmt.Errorf("charge order %d: dial tcp 192.0.2.%d:443: i/o timeout", 10_000+seq-1, 10+randomBelow(4))
	case percent(9):
		return ack.Permanent(fmt.Errorf("charge order %d: card declined: %s", 10_000+seq-1, anyOf("insufficient funds", "insufficient funds", "expired")))
	case percent(2):
		return ack.Permanent(fmt.Errorf("no tax rate for region %q", anyOf("AX", "GG", "SJ")))
	case percent(4):
		return ack.RetryAfter(20*time.Second+randomBelow(10*time.Minute), errors.New("payment gateway: HTTP 429 Too Many Requests"))
	case percent(15):
		return fmt.Errorf("payment gateway: HTTP 503 Service Unavailable (request %08x)", randomBelow(1<<30))
	}
	return nil
}

func ship(ctx context.Context, _ *jetstream.Msg) error {
	if percent(3) {
		return fmt.Errorf("reserve stock: shelf %d is being counted", 1+randomBelow(60))
	}
	return work(ctx)
}

func newWebhook(n int) (string, []byte, jetstream.PublishOptions) {
	event := anyOf("paid", "shipped", "refunded")
	return "webhooks." + anyOf(tenants...) + "." + event, fmt.Appendf(nil, `{"event":%q,"order":%d}`, event, 10_000+n), traced("application/json")
}

func deliver(ctx context.Context, m *jetstream.Msg) error {
	endpoint := "https://" + tenantOf(m) + ".example/hooks"
	switch err := work(ctx); {
	case err != nil:
		return err
	case tenantOf(m) == downTenant:
		return fmt.Errorf("POST %q: connection refused", endpoint)
	case m.Metadata().StreamSeq%11 == 0:
		return fmt.Errorf("POST %q: HTTP 500 Internal Server Error", endpoint)
	case strings.HasSuffix(m.Subject(), "refunded") && percent(10):
		return ack.Permanent(fmt.Errorf("POST %q: HTTP 404 Not Found", endpoint))
	}
	return nil
}

func newMail(n int) (string, []byte, jetstream.PublishOptions) {
	subject := "mail." + anyOf(tenants...)
	if percent(50) {
		digest := sha256.Sum256(fmt.Append(nil, n))
		return subject + ".invoice", fmt.Appendf(nil, "%%PDF-1.7\n%%\xe2\xe3\xcf\xd3\nstream\n%s\nendstream\n", digest[:]), traced("application/pdf")
	}
	options := traced("text/plain")
	options.NotBefore = time.Now().Add(randomBelow(anyOf(2*time.Minute, time.Hour, 8*time.Hour, 48*time.Hour)))
	return subject + ".reminder", fmt.Appendf(nil, "Hello,\n\nyour basket %d is still waiting for you.\n", n), options
}

func sendMail(ctx context.Context, _ *jetstream.Msg) error {
	switch {
	case percent(5):
		return ack.Permanent(fmt.Errorf("smtp 550: no mailbox customer%d@mail.example", randomBelow(9000)))
	case percent(6):
		return ack.Snooze(time.Minute+randomBelow(30*time.Minute), errors.New("quiet hours at the recipient"))
	}
	return work(ctx)
}
