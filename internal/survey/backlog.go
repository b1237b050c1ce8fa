package survey

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// Backlogs are the counts of a stream's consumers at one time.
type Backlogs struct {
	Stream    string    `json:"stream"`
	Time      time.Time `json:"time"`
	Exact     bool      `json:"exact"`
	Consumers []Backlog `json:"consumers"`
	// Dead counts all the stream's dead letters, including those of consumers that are gone.
	Dead int `json:"dead"`
}

// Backlog is the counts of one consumer. Total is the work left, and so leaves out Dead.
type Backlog struct {
	Consumer    string `json:"consumer"`
	Undelivered uint64 `json:"undelivered"`
	Unacked     uint64 `json:"unacked"`
	Parked      uint64 `json:"parked"`
	Total       uint64 `json:"total"`
	Dead        int    `json:"dead"`
}

// Count reads the backlog of one consumer, or of every consumer of the stream if consumer is "".
func Count(ctx context.Context, js *jetstream.Client, stream, consumer string, exact bool) (*Backlogs, error) {
	queue, err := Queue(ctx, js, stream)
	if err != nil {
		return nil, err
	}
	dead := func(consumer string) (int, error) {
		if queue == nil {
			return 0, nil
		}
		return queue.Count(ctx, &deadletter.Filter{Consumer: consumer})
	}
	all := &Backlogs{Stream: stream, Time: time.Now().UTC(), Exact: exact, Consumers: []Backlog{}}
	if all.Dead, err = dead(""); err != nil {
		return nil, err
	}
	return all, eachConsumer(ctx, js, stream, consumer, func(c *jetstream.Consumer) error {
		b, err := worker.ReadBacklog(ctx, c)
		if err != nil {
			return err
		}
		if exact {
			recounted, err := c.Recount(ctx)
			if err != nil {
				return err
			}
			b.Undelivered, b.Unacked = recounted.Undelivered, recounted.Unacked
		}
		letters, err := dead(c.Name())
		all.Consumers = append(all.Consumers, Backlog{c.Name(), b.Undelivered, b.Unacked, b.Parked, b.Total(), letters})
		return err
	})
}
