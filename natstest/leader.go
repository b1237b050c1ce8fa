package natstest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// group names the replicas of a stream or, if consumer is set, of a consumer.
type group struct{ account, stream, consumer string }

func (g group) String() string {
	if g.consumer == "" {
		return "stream " + g.stream
	}
	return "consumer " + g.consumer + " of stream " + g.stream
}

// replica is one server's view of a group.
type replica struct {
	group
	raft
	// subject is one that the leader listens on. A mirror has none.
	subject string
}

type raft struct {
	Leader string     `json:"leader"`
	Peers  []struct{} `json:"replicas"`
}

// Leader waits until the cluster has a JetStream meta leader, and returns it. That is the server
// that creates and deletes streams and consumers.
func (c *Cluster) Leader(ctx context.Context) (leader *Server, err error) {
	err = poll(ctx, "find JetStream's leader", func(ctx context.Context) (err error) {
		leader, _, err = c.metaLeader(ctx)
		return err
	})
	return leader, err
}

// StreamLeader waits until the stream, in whichever account, has a leader that
// every running server can reach, and returns it.
func (c *Cluster) StreamLeader(ctx context.Context, stream string) (*Server, error) {
	return c.waitLeader(ctx, group{stream: stream})
}

// ConsumerLeader is like [Cluster.StreamLeader] for a consumer.
func (c *Cluster) ConsumerLeader(ctx context.Context, stream, consumer string) (*Server, error) {
	return c.waitLeader(ctx, group{stream: stream, consumer: consumer})
}

// StepDownStream makes the stream's leader step down, and returns when another
// server leads it and every running server can reach that one.
func (c *Cluster) StepDownStream(ctx context.Context, stream string) error {
	return c.stepDown(ctx, group{stream: stream})
}

// StepDownConsumer is like [Cluster.StepDownStream] for a consumer.
func (c *Cluster) StepDownConsumer(ctx context.Context, stream, consumer string) error {
	return c.stepDown(ctx, group{stream: stream, consumer: consumer})
}

func (c *Cluster) waitLeader(ctx context.Context, g group) (leader *Server, err error) {
	err = poll(ctx, "find the leader of "+g.String(), func(ctx context.Context) (err error) {
		leader, _, err = c.leader(ctx, g)
		return err
	})
	return leader, err
}

func (c *Cluster) stepDown(ctx context.Context, g group) error {
	var old *Server
	var asked time.Time
	return poll(ctx, "change the leader of "+g.String(), func(ctx context.Context) error {
		leader, r, err := c.leader(ctx, g)
		switch {
		case err != nil:
			return err
		case len(r.Peers) == 0:
			return finalError{errors.New("it has only one replica")}
		case old != nil && leader != old:
			return nil
		}
		old = leader
		// The old leader can win the election that follows, so it is asked again.
		if run, err := leader.running(); err == nil && time.Since(asked) > time.Second {
			asked = time.Now()
			if err := run.stepDown(ctx, r.group); errors.Is(err, errRefused) {
				return finalError{err}
			} else if err != nil {
				return err
			}
		}
		return fmt.Errorf("%s still leads", leader.name)
	})
}

func (c *Cluster) metaLeader(ctx context.Context) (*Server, raft, error) {
	for _, s := range c.running() {
		var page struct {
			Meta raft `json:"meta_cluster"`
		}
		if err := s.get(ctx, "/jsz", &page); err != nil {
			return nil, raft{}, err
		}
		if page.Meta.Leader == s.name {
			return s, page.Meta, nil
		}
	}
	return nil, raft{}, errors.New("JetStream has no leader")
}

// leader returns the server that leads a group. Only a server that names itself as the leader is
// believed, because the others' view may be out of date.
func (c *Cluster) leader(ctx context.Context, g group) (*Server, replica, error) {
	obstacle := errors.New("no running server has it")
	for _, s := range c.running() {
		replicas, err := s.replicas(ctx)
		if err != nil {
			return nil, replica{}, err
		}
		replicas = slices.DeleteFunc(replicas, func(r replica) bool { return r.stream != g.stream || r.consumer != g.consumer })
		switch {
		case len(replicas) == 0:
		case len(replicas) > 1:
			return nil, replica{}, finalError{errors.New("several accounts have one of that name")}
		case replicas[0].Leader != s.name:
			obstacle = errors.New("it has no leader")
		default:
			if err := c.reaches(ctx, s, replicas[0].subject); err != nil {
				return nil, replica{}, err
			}
			return s, replicas[0], nil
		}
	}
	return nil, replica{}, obstacle
}

// reaches fails until every other server routes the subject to the leader. A leader subscribes a
// moment after it is elected, and until then requests get "no responders".
func (c *Cluster) reaches(ctx context.Context, leader *Server, subject string) error {
	type route struct {
		Remote   string   `json:"remote_name"`
		Subjects []string `json:"subscriptions_list"`
	}
	for _, s := range c.running() {
		if s == leader || subject == "" {
			continue
		}
		var page struct {
			Routes []route `json:"routes"`
		}
		if err := s.get(ctx, "/routez?subs=true", &page); err != nil {
			return err
		}
		if !slices.ContainsFunc(page.Routes, func(r route) bool { return r.Remote == leader.name && slices.Contains(r.Subjects, subject) }) {
			return fmt.Errorf("%s does not yet route %s to %s", s.name, subject, leader.name)
		}
	}
	return nil
}

// replicas lists the streams and consumers that the server holds.
func (s *Server) replicas(ctx context.Context) ([]replica, error) {
	var page struct {
		Accounts []struct {
			ID      string `json:"id"`
			Streams []struct {
				Name    string `json:"name"`
				Cluster raft   `json:"cluster"`
				Config  struct {
					Subjects []string `json:"subjects"`
				} `json:"config"`
				Consumers []struct {
					Name    string `json:"name"`
					Cluster raft   `json:"cluster"`
				} `json:"consumer_detail"`
			} `json:"stream_detail"`
		} `json:"account_details"`
	}
	if err := s.get(ctx, "/jsz?accounts=true&streams=true&consumers=true&config=true", &page); err != nil {
		return nil, err
	}
	var replicas []replica
	for _, account := range page.Accounts {
		for _, stream := range account.Streams {
			r := replica{group: group{account: account.ID, stream: stream.Name}, raft: stream.Cluster}
			if subjects := stream.Config.Subjects; len(subjects) > 0 {
				r.subject = subjects[len(subjects)-1]
			}
			replicas = append(replicas, r)
			for _, consumer := range stream.Consumers {
				r.consumer, r.raft = consumer.Name, consumer.Cluster
				r.subject = "$JS.API.CONSUMER.MSG.NEXT." + stream.Name + "." + consumer.Name
				replicas = append(replicas, r)
			}
		}
	}
	return replicas, nil
}
