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
	// readsAtOnce is how many streams or consumers a census or a checkup reads side by side.
	readsAtOnce = 16
)

// counts is the messages of a consumer that are not finished.
type counts struct {
	// InFlight are delivered and not acked. Waiting are in the retry stream.
	Undelivered, InFlight, Waiting, Dead uint64
}

func (c counts) total() uint64 { return c.Undelivered + c.InFlight + c.Waiting + c.Dead }

// census is the counts of all consumers at one time. It is never changed.
type census struct {
	streams   []streamCount
	consumers []consumerCount
}

// streamCount is a stream that has consumers, retries or dead letters.
type streamCount struct {
	Name string
	// Dead counts all its letters, also those of consumers that are gone.
	Dead int
	// Failure says why the stream could not be read.
	Failure string

	letters   *deadletter.Queue
	consumers []string
	deadOf    map[string]uint64
}

// Place is that of the stream's dead letters.
func (s streamCount) Place() place { return place{Stream: s.Name} }

// consumerCount is a consumer's counts, with those of earlier censuses.
type consumerCount struct {
	Place place
	counts
	// Failure says why there are no counts.
	Failure string
	history []chart.Sample[counts]
}

// keepHistory takes a census from time to time, so that a chart has a past when it is opened.
func (c *console) keepHistory() {
	for {
		if c.online() {
			c.census.Get(c.life, struct{}{})
		}
		if wait.Sleep(c.life, historyEvery) != nil {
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
	all := &census{streams: sideBySide(names, func(name string) streamCount { return c.countStream(ctx, name) })}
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
	all.consumers = sideBySide(places, func(p place) consumerCount {
		return c.countConsumer(ctx, p, dead[p], last.historyOf(p), began)
	})
	all.consumers = slices.DeleteFunc(all.consumers, func(n consumerCount) bool { return n.Place == place{} })
	// A stream that could not be read keeps its consumers, and they keep their charts.
	for _, s := range all.streams {
		all.consumers = append(all.consumers, last.unread(s)...)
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

// withOfflineStreams adds the streams that have given no info, so that the overview can say so.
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
	prompt, cancel := c.promptly(ctx)
	defer cancel()
	s := streamCount{Name: name}
	var err error
	if s.letters, err = survey.Queue(prompt, c.js, name); s.letters != nil {
		s.Dead, err = s.letters.Count(prompt, nil)
	}
	if err == nil {
		s.consumers, err = survey.Names(c.js.ConsumerNames(prompt, name))
	}
	if err == nil && s.Dead > 0 {
		if s.deadOf, err = c.deadOf(ctx, name); err != nil {
			s.consumers = nil
		}
	}
	// Retries and letters outlive their stream. One that the config names must exist, though.
	if expected := len(c.cfg.Streams) > 0 && s.letters == nil; expected || !errors.Is(err, jetstream.ErrStreamNotFound) {
		s.Failure = describe(err)
	}
	return s
}

// countConsumer returns the zero value for a consumer that is gone, or that only serves a mirror or a watcher.
func (c *console) countConsumer(ctx context.Context, p place, dead uint64, history []chart.Sample[counts], at time.Time) consumerCount {
	ctx, cancel := c.promptly(ctx)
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

// historyOf accepts a nil census.
func (c *census) historyOf(p place) []chart.Sample[counts] {
	if c == nil {
		return nil
	}
	if i, found := slices.BinarySearchFunc(c.consumers, p, func(n consumerCount, p place) int { return n.Place.compare(p) }); found {
		return c.consumers[i].history
	}
	return nil
}

// unread returns the consumers that a stream had in this census, which may be nil, if it has failed since.
func (c *census) unread(s streamCount) (consumers []consumerCount) {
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

// sideBySide returns the result of read for each item.
func sideBySide[T, R any](items []T, read func(T) R) []R {
	results := make([]R, len(items))
	slots := make(chan struct{}, readsAtOnce)
	var reading sync.WaitGroup
	for i, item := range items {
		slots <- struct{}{}
		reading.Go(func() {
			results[i] = read(item)
			<-slots
		})
	}
	reading.Wait()
	return results
}
