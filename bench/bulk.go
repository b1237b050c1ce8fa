package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"strconv"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/retries"
)

// A bulkJob is one operation on a whole backlog of dead letters or parked retries.
type bulkJob struct {
	name   string
	setup  bulkSetup
	target float64
	// share says that the job acts on 1/share of the backlog. 0 means all of it.
	share int
	// changesBacklog is true if the job changes the backlog, so that each round needs a new one.
	changesBacklog bool
	run            func(context.Context, *bulkStage) (int, error)
}

var (
	noTarget = math.NaN()

	letters        = bulkSetup{size: 200_000}
	distantLetters = bulkSetup{size: 20_000, roundTrip: 10 * time.Millisecond}
	letterReplicas = bulkSetup{size: 50_000, replicas: 3}
	olderLetters   = bulkSetup{size: 200_000, noDirect: true}
	parkedRetries  = bulkSetup{size: 100_000, parked: true}
)

var bulkJobs = []bulkJob{
	{name: "List letters", setup: letters, target: 50_000, run: listLetters},
	{name: "Summarize letters", setup: letters, target: 50_000, run: summarizeLetters},
	{name: "nats.go: read their stream", setup: letters, target: noTarget, run: consumeLetters},
	{name: "Purge half of the letters, by cause", setup: letters, target: 5000, share: 2, changesBacklog: true, run: purgeLetters},
	{name: "Replay letters", setup: letters, target: 5000, changesBacklog: true, run: replayLetters},
	{name: "List letters, 10 ms away", setup: distantLetters, target: noTarget, run: listLetters},
	{name: "Replay letters, 10 ms away", setup: distantLetters, target: 1000, changesBacklog: true, run: replayLetters},
	{name: "List letters, 3 replicas", setup: letterReplicas, target: noTarget, run: listLetters},
	{name: "Replay letters, 3 replicas", setup: letterReplicas, target: noTarget, changesBacklog: true, run: replayLetters},
	{name: "List letters, no direct gets", setup: olderLetters, target: noTarget, run: listLetters},
	{name: "List retries", setup: parkedRetries, target: noTarget, run: listRetries},
	{name: "Cancel half of the retries, by cause", setup: parkedRetries, target: noTarget, share: 2, changesBacklog: true, run: cancelRetries},
	{name: "Run retries now", setup: parkedRetries, target: noTarget, changesBacklog: true, run: runRetriesNow},
}

// runBulk measures each job on its backlog, and on one of a tenth the size.
func runBulk(ctx context.Context, o *options) error {
	const smaller = 10
	var full, tenth bulkStage
	defer full.close()
	defer tenth.close()
	t := table{title: "Dead letters and retries in bulk", columns: []string{
		"Workload", "Backlog", "A second", "A second, with a tenth", "Growth of the time for each", "Peak heap, MiB", "Peak heap, with a tenth",
	}}
	for _, job := range bulkJobs {
		if !o.filter.MatchString(job.name) || !o.wants(repriseName) {
			continue
		}
		large, small := job.setup, job.setup
		large.size, small.size = o.scaled(job.setup.size), o.scaled(job.setup.size/smaller)
		var onLarge, onSmall transfers
		for round := range o.rounds {
			if err := job.measure(ctx, o, &tenth, small, &onSmall); err != nil {
				return fmt.Errorf("%s: %w", job.name, err)
			}
			// A large backlog is slow to make. A job that uses it up runs for long enough that one
			// round will do.
			if round == 0 || !job.changesBacklog {
				if err := job.measure(ctx, o, &full, large, &onLarge); err != nil {
					return fmt.Errorf("%s: %w", job.name, err)
				}
			}
		}
		rate, smallRate := float64(job.count(large))/median(onLarge.seconds), float64(job.count(small))/median(onSmall.seconds)
		t.row(job.name, strconv.Itoa(large.size), atLeast(rate, job.target), figure(smallRate), figure(smallRate/rate),
			figure(onLarge.peak()), figure(onSmall.peak()))
	}
	return nil
}

func (j *bulkJob) count(setup bulkSetup) int { return setup.size / max(j.share, 1) }

func (j *bulkJob) measure(ctx context.Context, o *options, stage *bulkStage, setup bulkSetup, into *transfers) error {
	if err := stage.prepare(ctx, setup); err != nil {
		return err
	}
	if j.changesBacklog {
		defer stage.close()
	}
	// A deadline would replace the client's timeout for each request.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(5*runTimeout, cancel).Stop()

	stopProfile, err := o.profiler.start(repriseName)
	if err != nil {
		return err
	}
	return errors.Join(into.measure(func() error {
		n, err := j.run(ctx, stage)
		return errors.Join(err, expect("gave", n, j.count(setup)))
	}), stopProfile())
}

func countAll[T any](items iter.Seq2[T, error]) (n int, _ error) {
	for _, err := range items {
		if err != nil {
			return n, err
		}
		n++
	}
	return n, nil
}

func listLetters(ctx context.Context, s *bulkStage) (int, error) {
	return countAll(s.letters.List(ctx, nil))
}

func summarizeLetters(ctx context.Context, s *bulkStage) (int, error) {
	groups, err := s.letters.Summarize(ctx, nil)
	if err != nil || len(groups) != 2 {
		return 0, errors.Join(err, fmt.Errorf("%d causes, want 2", len(groups)))
	}
	return groups[0].Count + groups[1].Count, nil
}

// consumeLetters reads the stored messages with an ordered consumer, and does not decode them.
func consumeLetters(ctx context.Context, s *bulkStage) (int, error) {
	c, err := s.server.admin.js.OrderedConsumer(ctx, s.letters.Name(), natsjs.OrderedConsumerConfig{})
	if err != nil {
		return 0, err
	}
	t := newTally(s.setup.size)
	reading, err := c.Consume(func(m natsjs.Msg) { t.add(len(m.Data())) }, natsjs.PullMaxMessages(tunedBuffer))
	if err != nil {
		return 0, err
	}
	defer reading.Stop()
	return s.setup.size, t.wait(ctx)
}

func purgeLetters(ctx context.Context, s *bulkStage) (int, error) {
	return s.letters.Purge(ctx, &deadletter.Filter{Cause: bulkFailure(0).Error()})
}

func replayLetters(ctx context.Context, s *bulkStage) (int, error) {
	return s.letters.Replay(ctx, nil, &deadletter.ReplayOptions{Rate: -1})
}

func listRetries(ctx context.Context, s *bulkStage) (int, error) {
	return countAll(s.retries.List(ctx, nil))
}

func cancelRetries(ctx context.Context, s *bulkStage) (int, error) {
	return s.retries.Cancel(ctx, &retries.Filter{Cause: bulkFailure(0).Error()})
}

func runRetriesNow(ctx context.Context, s *bulkStage) (int, error) { return s.retries.RunNow(ctx, nil) }
