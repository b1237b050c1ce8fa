package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// A keysReport prints the figures of one situation.
type keysReport func(measure, result string)

func runKeys(ctx context.Context, o *options) error {
	t := table{title: "Keys", columns: []string{"Situation", "Measure", "Result"}}
	staged := func(play func(*stage, *options, keysReport) error) func(keysReport) error {
		return func(report keysReport) error {
			return onStage(ctx, func(s *stage) error { return play(s, o, report) })
		}
	}
	for _, situation := range []struct {
		name string
		run  func(keysReport) error
	}{
		{"200 tenants, three of them bad", staged(badTenants)},
		{"An outage behind a breaker", staged(outage)},
		{"Three workers share 5 at once", staged(sharedConcurrency)},
		{"Three workers share 50 a second", staged(sharedRate)},
		{"100 ordered accounts, one stuck", staged(stuckAccount)},
		{"Throughput", func(report keysReport) error { return keyedThroughput(ctx, o, report) }},
		{"Scale", func(report keysReport) error { return keysAtScale(ctx, o, report) }},
	} {
		if !o.filter.MatchString(situation.name) || !o.wants(repriseName) {
			continue
		}
		if err := situation.run(func(measure, result string) { t.row(situation.name, measure, result) }); err != nil {
			return fmt.Errorf("%s: %w", situation.name, err)
		}
	}
	return nil
}

func badTenants(s *stage, o *options, report keysReport) error {
	const tenants, perSecond = 200, 1000
	letters, err := deadletter.Open(s.ctx, s.js, streamName, nil)
	if err != nil {
		return err
	}
	var waits samples
	s.work(worker.Config{
		Concurrency: workerConcurrency, MaxAttempts: 5, DeadLetter: letters, ParkAfter: time.Minute,
		Key: keyOf, PerKey: worker.Limits{Concurrency: 5, Breaker: &worker.Breaker{}},
	}, func(ctx context.Context, m *jetstream.Msg) error {
		switch keyOf(m) {
		case "t0":
			<-ctx.Done()
			return ctx.Err()
		case "t1":
			return errDown
		case "t2":
			return ack.Snooze(time.Minute, nil)
		}
		waits.add(sincePublish(m))
		return nil
	})
	queued, flow := o.scaled(10_000), tenants*o.scaled(50)
	began := time.Now()
	if err := errors.Join(s.publish(queued, oneKey("t0")), s.awaitSetAside(5)); err != nil {
		return err
	}
	cleared := time.Since(began)
	healthy := flow / tenants * (tenants - 3)
	if err := errors.Join(s.trickle(flow, perSecond, keysOf("t", tenants)), s.await(func() bool { return len(waits.list()) >= healthy })); err != nil {
		return err
	}
	retries, streamErr := s.js.Stream(s.ctx, worker.RetryStreamName(streamName, consumerName))
	backlog, backlogErr := worker.ReadBacklog(s.ctx, s.consumer)
	dead, err := letters.Count(s.ctx, nil)
	if err := errors.Join(err, streamErr, backlogErr); err != nil {
		return err
	}
	report("Time to publish the hung tenant's backlog and set it aside, ms", figure(cleared.Seconds()*1000))
	report("Wait of the healthy tenants from then on, p99, ms", atMost(percentile(waits.list(), 99), 20))
	report("Writes for each message set aside", atMost(float64(retries.CachedInfo().State.LastSeq)/float64(backlog.Parked), 2))
	report("Dead letters", atMost(float64(dead), 0))
	return nil
}

func outage(s *stage, o *options, report keysReport) error {
	const messages = 1000
	cooldown := time.Duration(o.scaled(int(time.Second)))
	if err := s.publish(messages, oneKey("down")); err != nil {
		return err
	}
	var failed, done atomic.Int64
	end := time.Now().Add(10 * cooldown)
	s.work(worker.Config{
		Key: keyOf, PerKey: worker.Limits{Concurrency: 5, Breaker: &worker.Breaker{Failures: 5, Cooldown: ack.Schedule{cooldown}}},
	}, func(context.Context, *jetstream.Msg) error {
		if time.Sleep(5 * time.Millisecond); time.Now().Before(end) {
			failed.Add(1)
			return errDown
		}
		done.Add(1)
		return nil
	})
	err := s.awaitCount(&done, messages)
	report("Calls in the outage", atMost(float64(failed.Load()), 20))
	return err
}

// shareLimits has three workers handle a backlog of one key. It returns when each call began, and the most calls at once.
func shareLimits(s *stage, limits worker.Limits, messages int, callTime time.Duration) (starts []float64, most int64, busy time.Duration, err error) {
	var began samples
	var running, highest, done, inHandlers atomic.Int64
	origin := time.Now()
	for range 3 {
		s.work(worker.Config{Key: keyOf, PerKey: limits}, func(context.Context, *jetstream.Msg) error {
			from := time.Now()
			began.add(from.Sub(origin))
			for n, old := running.Add(1), highest.Load(); n > old && !highest.CompareAndSwap(old, n); {
				old = highest.Load()
			}
			time.Sleep(callTime)
			running.Add(-1)
			inHandlers.Add(int64(time.Since(from)))
			done.Add(1)
			return nil
		})
	}
	pulling := func() bool { info, err := s.consumer.Info(s.ctx); return err == nil && info.NumWaiting >= 3 }
	err = errors.Join(s.await(pulling), s.publish(messages, oneKey("shared")), s.awaitCount(&done, messages))
	return slices.Sorted(slices.Values(began.list())), highest.Load(), time.Duration(inHandlers.Load()), err
}

func sharedConcurrency(s *stage, o *options, report keysReport) error {
	const limit, callTime = 5, 20 * time.Millisecond
	starts, most, busy, err := shareLimits(s, worker.Limits{Concurrency: limit, Shared: true}, o.scaled(2500), callTime)
	if err != nil {
		return err
	}
	span := (starts[len(starts)-1]-starts[0])/1000 + callTime.Seconds()
	report("Most calls at once", atMost(float64(most), limit))
	report("Share of the limit that is used", atLeast(busy.Seconds()/span/limit, 0.9))
	return nil
}

func sharedRate(s *stage, o *options, report keysReport) error {
	const rate = 50
	starts, _, _, err := shareLimits(s, worker.Limits{Rate: rate, Shared: true}, o.scaled(500)+1, 0)
	if err != nil {
		return err
	}
	var most int
	for i, from := range starts {
		end, _ := slices.BinarySearch(starts, from+1000)
		most = max(most, end-i)
	}
	report("Most calls in any second, against the rate plus the burst of 1", atMost(float64(most), rate+1))
	report("Share of the limit that is used", atLeast(float64(len(starts)-1)/(starts[len(starts)-1]-starts[0])*1000/rate, 0.9))
	return nil
}

func stuckAccount(s *stage, o *options, report keysReport) error {
	const accounts, perSecond = 100, 1000
	var waits samples
	s.work(worker.Config{Key: keyOf, PerKey: worker.Limits{Ordered: true}}, func(_ context.Context, m *jetstream.Msg) error {
		if keyOf(m) == "a0" {
			return errDown
		}
		waits.add(sincePublish(m))
		return nil
	})
	awaitHandled := func(n int) error { return s.await(func() bool { return len(waits.list()) >= n }) }
	rounds := o.scaled(100)
	err := errors.Join(s.publish(1, oneKey("first")), awaitHandled(1),
		s.trickle(rounds*accounts, perSecond, keysOf("a", accounts)), awaitHandled(1+rounds*(accounts-1)))
	if err == nil {
		report("Wait of the other accounts, p99, ms", atMost(percentile(waits.list()[1:], 99), 20))
	}
	return err
}
