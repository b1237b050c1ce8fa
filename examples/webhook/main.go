// Webhook delivers events to the HTTP endpoints of many tenants. One endpoint hangs, one is down,
// one asks for a pause and one is gone, and none of them holds up the healthy one. It starts its
// own NATS server and endpoints, and ends with the replay of a dead letter. The worker is in
// worker.go; this file is only the set-up.
//
//	go run ./examples/webhook
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	slog.SetLogLoggerLevel(slog.LevelError) // The example prints its own account of events.
	err := run(ctx, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	server, err := natstest.NewServer(ctx, nil)
	if err != nil {
		return err
	}
	defer server.Close()
	nc, err := reprise.Connect(ctx, server.URL(), nil)
	if err != nil {
		return err
	}
	defer nc.Close()
	js, err := jetstream.New(nc, nil)
	if err != nil {
		return err
	}
	if _, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "HOOKS", Subjects: []string{"hooks.*"}}); err != nil {
		return err
	}
	s := &show{js: js, log: log.New(out, "", 0), done: make(chan struct{}, len(events)), healthyServed: make(chan struct{})}
	endpoints := httptest.NewServer(s)
	defer endpoints.Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	worked := make(chan error, 1)
	go func() {
		defer stop()
		worked <- work(ctx, js, endpoints.URL, worker.Hook{Finished: s.narrate, BreakerChanged: s.narrateBreaker})
	}()
	err = s.play(ctx)
	stop()
	return errors.Join(<-worked, err)
}

// events has the tenant of each event. Without a limit per key, those of "slow" would take every
// slot of the worker.
var events = slices.Concat(slices.Repeat([]string{"slow"}, 10), slices.Repeat([]string{"down"}, 4), []string{"busy", "broken", "healthy"})

// show plays the tenants' endpoints, the publisher and the operator.
type show struct {
	js   *jetstream.Client
	log  *log.Logger
	done chan struct{} // One for each message that is acked or dead-lettered.
	// The slow endpoint hangs until healthyServed is closed.
	healthyServed chan struct{}

	downCalls, busyCalls atomic.Int32
	repaired             atomic.Bool
}

func (s *show) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/slow":
		select {
		case <-s.healthyServed:
		case <-r.Context().Done():
		}
	case r.URL.Path == "/down" && s.downCalls.Add(1) <= 4:
		w.WriteHeader(http.StatusBadGateway)
	case r.URL.Path == "/busy" && s.busyCalls.Add(1) == 1:
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	case r.URL.Path == "/broken" && !s.repaired.Load():
		w.WriteHeader(http.StatusNotFound)
	}
}

func (s *show) narrate(_ context.Context, m *jetstream.Msg, r worker.Result) {
	line := fmt.Sprintf("%-13s attempt %d: %v", m.Subject(), r.Attempt.N, r.Outcome)
	if r.Delay > 0 {
		line += fmt.Sprint(" for ", r.Delay.Round(time.Millisecond))
	}
	if r.Err != nil {
		line += fmt.Sprintf(" (%v)", r.Err)
	}
	if s.log.Print(line); r.Attempt.Key == "healthy" {
		close(s.healthyServed)
	}
	if r.Outcome == worker.Acked || r.Outcome == worker.DeadLettered {
		s.done <- struct{}{}
	}
}

func (s *show) narrateBreaker(_ context.Context, c worker.BreakerChange) {
	s.log.Printf("%-13s the breaker is %v", "hooks."+c.Key, c.State)
}

func (s *show) play(ctx context.Context) error {
	for _, tenant := range events {
		if _, err := s.js.Publish(ctx, "hooks."+tenant, []byte(`{"event":"invoice.paid"}`), nil); err != nil {
			return err
		}
	}
	if err := s.await(ctx, len(events)); err != nil {
		return err
	}

	letters, err := deadletter.Open(ctx, s.js, "HOOKS", nil)
	if err != nil {
		return err
	}
	for letter, err := range letters.List(ctx, nil) {
		if err != nil {
			return err
		}
		s.log.Printf("\nDead letter %d: %s %s: %s", letter.ID, letter.Subject, letter.Data, letter.Error)
	}
	s.log.Print("The tenant repairs the endpoint, and we replay it.\n\n")
	s.repaired.Store(true)
	replayed, err := letters.Replay(ctx, nil, nil)
	if err != nil {
		return err
	}
	return s.await(ctx, replayed)
}

func (s *show) await(ctx context.Context, messages int) error {
	for range messages {
		select {
		case <-s.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
