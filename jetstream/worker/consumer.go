package worker

import (
	"context"
	"fmt"
	"slices"

	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

// CreateConsumer creates a durable pull consumer with settings that suit a worker. It delivers the subjects that
// match the filters, or the whole stream if there are none. Many programs may call it at once.
//
// If a consumer of that name exists, it gets these filters and keeps its other settings. Take care when
// that removes a filter: the consumer then skips the matching messages, and never returns to them. A
// removal is logged as an error event of the connection.
func CreateConsumer(ctx context.Context, js *jetstream.Client, stream, name string, filters ...string) (*jetstream.Consumer, error) {
	// A create cannot overwrite a consumer that exists after all, because it was made meanwhile or
	// because a starting server has wrongly denied it.
	create := func(ctx context.Context) (*jetstream.Consumer, error) {
		cfg := jetstream.ConsumerConfig{Durable: name, AckPolicy: jetstream.AckExplicit, MaxDeliver: -1}
		return js.CreateConsumer(ctx, stream, withFilters(cfg, filters))
	}
	c, err := startup.OpenOrCreate(ctx, js, startup.Consumer(js, stream, name),
		func(ctx context.Context) (*jetstream.Consumer, error) { return startup.Need(ctx, js, create) })
	if err != nil {
		return nil, err
	}
	cfg := c.CachedInfo().Config
	old := filtersOf(&cfg)
	if slices.Equal(filters, old) {
		return c, nil
	}
	c, err = startup.Need(ctx, js, func(ctx context.Context) (*jetstream.Consumer, error) {
		return js.UpdateConsumer(ctx, stream, withFilters(cfg, filters))
	})
	if removed := removedFilters(old, filters); err == nil && len(removed) > 0 {
		(*conn.Conn)(js.Conn()).Emit(conn.Event{
			Kind: conn.EventError, Err: fmt.Errorf("worker: consumer %s on stream %s: %s", name, stream, filtersProblem(removed)),
		})
	}
	return c, err
}

func withFilters(cfg jetstream.ConsumerConfig, filters []string) jetstream.ConsumerConfig {
	cfg.FilterSubject, cfg.FilterSubjects = "", filters
	if len(filters) == 1 {
		cfg.FilterSubject, cfg.FilterSubjects = filters[0], nil
	}
	return cfg
}

// filtersOf is empty for a consumer of the whole stream.
func filtersOf(cfg *jetstream.ConsumerConfig) []string {
	if cfg.FilterSubject != "" {
		return []string{cfg.FilterSubject}
	}
	return cfg.FilterSubjects
}

// removedFilters returns the old filters that no current filter covers.
func removedFilters(old, current []string) []string {
	if len(current) == 0 {
		return nil
	}
	if len(old) == 0 {
		old = []string{">"}
	}
	return slices.DeleteFunc(slices.Clone(old), func(filter string) bool {
		return slices.ContainsFunc(current, func(kept string) bool { return wire.Covers(kept, filter) })
	})
}

func filtersProblem(removed []string) Problem {
	return Problem{
		Kind:   ProblemFilters,
		Detail: fmt.Sprintf("the consumer's filters no longer cover %q, and it skips those messages for good", removed),
		Cure:   "if an old release has done that during a deploy, restore the filters, and publish again what was skipped meanwhile",
	}
}
