package browser_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/console"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// shop is an application that has mounted the console. Its consumer "billing" reads the stream ORDERS,
// and fails with each message's body until it is mended: for an hour if that begins with "busy", or else for good.
type shop struct {
	t        *testing.T
	server   *natstest.Server
	js       *jetstream.Client
	consumer *jetstream.Consumer
	letters  *deadletter.Queue

	// overview, summary, retries and dead are the URLs of pages.
	overview, summary, retries, dead string
	handled                          atomic.Int64
	// While proxyFails, pages get an answer that is not the console's.
	mended, proxyFails atomic.Bool
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openShop(t *testing.T) *shop {
	t.Helper()
	ctx, f := t.Context(), testkit.Start(t, nil)
	s := &shop{t: t, server: f.Server, js: f.JS}
	f.CreateStream(jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}})
	s.consumer = must(worker.CreateConsumer(ctx, s.js, "ORDERS", "billing"))
	s.letters = must(deadletter.Open(ctx, s.js, "ORDERS", nil))

	w := must(worker.New(s.handle, worker.Config{Concurrency: 1, ParkAfter: time.Second, Key: worker.KeyFromToken(1), DeadLetter: s.letters, Logger: testkit.Silent}))
	ended := make(chan error, 1)
	go func() { ended <- w.Run(ctx, s.consumer) }()
	t.Cleanup(func() { require.NoError(t, <-ended) })

	h := must(console.New(s.js, &console.Config{Prefix: "/admin/jobs", AllowChanges: true, Logger: testkit.Silent}))
	t.Cleanup(func() { _ = h.(io.Closer).Close() })
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.proxyFails.Load() {
			http.Error(w, "Bad Gateway", http.StatusBadGateway)
		} else {
			h.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(web.Close)
	s.overview = web.URL + "/admin/jobs/"
	s.summary, s.dead = s.overview+"streams/ORDERS/consumers/billing", s.overview+"streams/ORDERS/letters"
	s.retries = s.summary + "/retries"
	return s
}

func (s *shop) handle(_ context.Context, m *jetstream.Msg) error {
	switch failure := errors.New(string(m.Data())); {
	case s.mended.Load():
		s.handled.Add(1)
		return nil
	case strings.HasPrefix(failure.Error(), "busy"):
		return ack.RetryAfter(time.Hour, failure)
	default:
		return ack.Permanent(failure)
	}
}

// fail publishes n messages of a key, and waits until they have failed.
func (s *shop) fail(n int, key, failure string) {
	s.t.Helper()
	want := s.counts()
	for i := range n {
		must(s.js.Publish(s.t.Context(), fmt.Sprint("orders.", key, ".", i+1), []byte(failure), nil))
	}
	if strings.HasPrefix(failure, "busy") {
		want.waiting += n
	} else {
		want.dead += n
	}
	s.await(want)
}

type counts struct{ handled, waiting, dead int }

func (s *shop) counts() counts {
	backlog := must(worker.ReadBacklog(s.t.Context(), s.consumer))
	return counts{int(s.handled.Load()), int(backlog.Total()), must(s.letters.Count(s.t.Context(), nil))}
}

// await waits for some counts, with nothing left in the consumer.
func (s *shop) await(want counts) {
	s.t.Helper()
	testkit.Await(s.t, "the shop's counts", func() error {
		backlog := must(worker.ReadBacklog(s.t.Context(), s.consumer))
		return cmp.Or(testkit.Equal(want, s.counts()), testkit.Equal(worker.Backlog{Parked: backlog.Parked}, backlog))
	})
}
