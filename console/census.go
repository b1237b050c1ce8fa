package console

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reprise-go/reprise/console/internal/chart"
	"github.com/reprise-go/reprise/internal/survey"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
)

const (
	// historyEvery is the time between two censuses while no page is open.
	historyEvery = 30 * time.Second
	// readsAtOnce is how many streams or consumers a census or a checkup reads concurrently.
	readsAtOnce = 16
)

// counts holds the numbers of a consumer's unfinished messages.
type counts struct {
	// InFlight are delivered and not acked. Waiting are in the retry stream.
	Undelivered, InFlight, Waiting, Dead uint64
}

func (c counts) total() uint64 { return c.Undelivered + c.InFlight + c.Waiting + c.Dead }

// census is a snapshot of the counts of all consumers. It is immutable.
type census struct {
	streams   []streamCount
	consumers []consumerCount
}

// streamCount is a stream that has consumers, retries or dead letters.
type streamCount struct {
	Name string
	// Dead counts all the stream's dead letters, including those of deleted consumers.
	Dead int
	// Failure says why the stream could not be read.
	Failure string

	letters   *deadletter.Queue
	consumers []string
	deadOf    map[string]uint64
}

// Place returns the place of the stream's dead letters.
func (s streamCount) Place() place { return place{Stream: s.Name} }

// consumerCount is a consumer's counts, with those of earlier censuses.
type consumerCount struct {
	Place place
	counts
	// Failure says why there are no counts.
	Failure string
	history []chart.Sample[counts]
}

// keepHistory takes a census from time to time, so that a chart has data when its page is first
// opened.
func (c *console) keepHistory() {
	for {
		if c.online() {
			c.census.Get(c.lifetime, struct{}{})
		}
		if wait.Sleep(c.lifetime, historyEvery) != nil {
			return
		}
	}
}

func (c *console) takeCensus(ctx context.Context, key struct{}) (*census, error) {
	began := time.Now()
	names, err := c.streamNames(ctx)
	if err != nil {
		return nil, err
	}
	all := &census{streams: mapConcurrently(names, func(name string) streamCount { return c.countStream(ctx, name) })}
	dead := make(map[place]uint64)
	var places []place
	for _, s := range all.streams {
		for _, consumer := range s.consumers {
			p := place{s.Name, consumer}
			places, dead[p] = append(places, p), s.deadOf[consumer]
		}
	}
	slices.SortFunc(places, place.compare)
	last := c.census.Peek(key).Value
	all.consumers = mapConcurrently(places, func(p place) consumerCount {
		return c.countConsumer(ctx, p, dead[p], last.historyOf(p), began)
	})
	all.consumers = slices.DeleteFunc(all.consumers, func(n consumerCount) bool { return n.Place == place{} })
	// A stream that could not be read keeps the consumers that it had in the last census, so that
	// their charts are not lost.
	for _, s := range all.streams {
		all.consumers = append(all.consumers, last.carryOver(s)...)
	}
	slices.SortFunc(all.consumers, func(a, b consumerCount) int { return a.Place.compare(b.Place) })
	return all, ctx.Err()
}

// streamNames returns the streams that have consumers, retries or dead letters, or those of the config.
func (c *console) streamNames(ctx context.Context) ([]string, error) {
	if len(c.cfg.Streams) > 0 {
		return c.cfg.Streams, nil
	}
	names := make(map[string]bool)
	for info, err := range c.js.Streams(ctx, nil) {
		if errors.Is(err, jetstream.ErrListIncomplete) {
			return c.withOfflineStreams(ctx, names)
		} else if err != nil {
			return nil, fmt.Errorf("list the streams: %w", err)
		}
		source, ours := survey.SourceOf(&info.Config)
		if !ours {
			source = info.Config.Name
		}
		names[source] = names[source] || ours || info.State.Consumers > 0
		if ours {
			names[info.Config.Name] = false
		}
	}
	return wanted(names), nil
}

// withOfflineStreams adds the streams that have returned no info, so that the overview can show
// them as unreadable.
func (c *console) withOfflineStreams(ctx context.Context, names map[string]bool) ([]string, error) {
	for name, err := range c.js.StreamNames(ctx, nil) {
		if err != nil {
			return nil, fmt.Errorf("list the streams: %w", err)
		}
		if _, listed := names[name]; !listed {
			names[name] = true
		}
	}
	return wanted(names), nil
}

func wanted(names map[string]bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(names)), func(name string) bool { return !names[name] })
}

func (c *console) countStream(ctx context.Context, name string) streamCount {
	bounded, cancel := c.withRequestTimeout(ctx)
	defer cancel()
	s := streamCount{Name: name}
	var err error
	if s.letters, err = survey.Queue(bounded, c.js, name); s.letters != nil {
		s.Dead, err = s.letters.Count(bounded, nil)
	}
	if err == nil {
		s.consumers, err = survey.Names(c.js.ConsumerNames(bounded, name))
	}
	if err == nil && s.Dead > 0 {
		if s.deadOf, err = c.deadOf(ctx, name); err != nil {
			s.consumers = nil
		}
	}
	// A missing stream is no failure, since retries and letters outlive their stream. But a stream
	// that the config names must exist, or at least have a dead-letter queue.
	if expected := len(c.cfg.Streams) > 0 && s.letters == nil; expected || !errors.Is(err, jetstream.ErrStreamNotFound) {
		s.Failure = describe(err)
	}
	return s
}

// countConsumer reads a consumer's counts. It returns the zero value for a consumer that is gone,
// or that only serves a mirror or a watcher.
func (c *console) countConsumer(ctx context.Context, p place, dead uint64, history []chart.Sample[counts], at time.Time) consumerCount {
	ctx, cancel := c.withRequestTimeout(ctx)
	defer cancel()
	consumer, err := c.js.Consumer(ctx, p.Stream, p.Consumer)
	if err == nil && survey.OnlyReads(&consumer.CachedInfo().Config) {
		return consumerCount{}
	}
	var n counts
	if err == nil {
		n, err = readCounts(ctx, consumer, dead)
	}
	switch {
	case isGone(err):
		return consumerCount{}
	case err != nil:
		return consumerCount{Place: p, Failure: describe(err), history: history}
	}
	return consumerCount{Place: p, counts: n, history: chart.Extend(history, chart.Sample[counts]{At: at, Value: n})}
}

func readCounts(ctx context.Context, consumer *jetstream.Consumer, dead uint64) (counts, error) {
	backlog, err := worker.ReadBacklog(ctx, consumer)
	return counts{backlog.Undelivered, backlog.Unacked, backlog.Parked, dead}, err
}

// historyOf returns the history of a consumer's counts. c may be nil.
func (c *census) historyOf(p place) []chart.Sample[counts] {
	if c == nil {
		return nil
	}
	if i, found := slices.BinarySearchFunc(c.consumers, p, func(n consumerCount, p place) int { return n.Place.compare(p) }); found {
		return c.consumers[i].history
	}
	return nil
}

// carryOver returns the consumers that a stream had in the census c, if the stream could not be
// read this time. c may be nil.
func (c *census) carryOver(s streamCount) (consumers []consumerCount) {
	if c == nil || s.Failure == "" {
		return nil
	}
	for _, n := range c.consumers {
		if n.Place.Stream == s.Name {
			consumers = append(consumers, consumerCount{Place: n.Place, Failure: s.Failure, history: n.history})
		}
	}
	return consumers
}

// mapConcurrently calls read for each item, up to readsAtOnce at a time, and returns the results in
// order.
func mapConcurrently[T, R any](items []T, read func(T) R) []R {
	results := make([]R, len(items))
	semaphore := make(chan struct{}, readsAtOnce)
	var reading sync.WaitGroup
	for i, item := range items {
		semaphore <- struct{}{}
		reading.Go(func() {
			results[i] = read(item)
			<-semaphore
		})
	}
	reading.Wait()
	return results
}
