package natstest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	clusterSize = 3
	// routesPerRemote is the default pool of three, and one for the system account.
	routesPerRemote = 4
	firstElection   = 1500 * time.Millisecond
)

// Cluster is a cluster of three servers. Its methods are safe for concurrent use.
type Cluster struct {
	servers []*Server
}

// StartCluster returns a cluster that can place a stream of three replicas, or
// fails the test. When the test ends it closes the cluster.
func StartCluster(tb testing.TB, cfg *Config) *Cluster {
	tb.Helper()
	c, err := NewCluster(tb.Context(), cfg)
	if err != nil {
		tb.Fatal(err)
	}
	for _, s := range c.servers {
		s.closeAfter(tb)
	}
	return c
}

// NewCluster returns a cluster that can place a stream of three replicas. The
// context bounds the start only. The caller must close the cluster.
func NewCluster(ctx context.Context, cfg *Config) (*Cluster, error) {
	c := new(Cluster)
	var routes []string
	for i := range clusterSize {
		s, err := prepare("n"+strconv.Itoa(i+1), cfg, true)
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		c.servers = append(c.servers, s)
		routes = append(routes, quote("nats://"+s.route.addr()))
	}
	for _, s := range c.servers {
		s.routes = routes
	}
	if err := c.form(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// form starts a new cluster, and wipes and restarts it if it is slow to form. A failed first
// election delays the next by 4 to 9 s, and the leader of a 2.10 cluster sometimes never learns of
// one member. Each try gets more time, in case the machine is busy.
func (c *Cluster) form(ctx context.Context) error {
	const tries = 4
	for try := 1; ; try++ {
		if err := c.start(ctx); err != nil {
			return err
		}
		if try == tries || c.servers[0].cfg.NoJetStream {
			return c.WaitReady(ctx)
		}
		if err := c.formsWithin(ctx, time.Duration(try)*firstElection); err == nil || ctx.Err() != nil {
			return err
		}
		for _, s := range c.servers {
			s.Stop()
			if err := os.RemoveAll(s.storeDir()); err != nil {
				return fmt.Errorf("natstest: %w", err)
			}
		}
	}
}

func (c *Cluster) formsWithin(ctx context.Context, election time.Duration) error {
	electing, cancel := context.WithTimeout(ctx, election)
	defer cancel()
	if _, err := c.Leader(electing); err != nil {
		return err
	}
	settling, cancel := context.WithTimeout(ctx, 3*election)
	defer cancel()
	return c.WaitReady(settling)
}

// start starts the servers one at a time. Two that dial each other at once may each close the
// other's route as a duplicate, and so miss an election.
func (c *Cluster) start(ctx context.Context) error {
	for _, s := range c.servers {
		if err := s.Restart(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Servers returns the three servers, running or not, always in the same order.
func (c *Cluster) Servers() []*Server { return slices.Clone(c.servers) }

// URL returns the client URLs of all three servers, separated by commas.
func (c *Cluster) URL() string {
	urls := make([]string, len(c.servers))
	for i, s := range c.servers {
		urls[i] = s.URL()
	}
	return strings.Join(urls, ",")
}

// Restart stops every server, starts them all again and waits until they are ready.
func (c *Cluster) Restart(ctx context.Context) error {
	for _, s := range c.servers {
		s.Stop()
	}
	if err := c.start(ctx); err != nil {
		return err
	}
	return c.WaitReady(ctx)
}

// WaitReady waits until the running servers are connected, have caught up, and
// have a JetStream leader that can place a replica on each of them. Servers before
// 2.11 get 15 s to catch up, since a restarted one may stay behind for good.
func (c *Cluster) WaitReady(ctx context.Context) error {
	const catchUpTime = 15 * time.Second
	began := time.Now()
	return poll(ctx, "wait for the cluster", func(ctx context.Context) error {
		running := c.running()
		for _, s := range running {
			if err := s.joined(ctx, len(running)-1); err != nil {
				return err
			}
		}
		if c.servers[0].cfg.NoJetStream {
			return nil
		}
		leader, meta, err := c.metaLeader(ctx)
		if err != nil {
			return err
		}
		if known := len(meta.Peers) + 1; known < len(running) {
			return fmt.Errorf("the leader knows %d of %d servers", known, len(running))
		}
		for _, s := range running {
			err := s.get(ctx, "/healthz", &struct{}{})
			if err != nil && (time.Since(began) < catchUpTime || !s.runsBelow(ctx, "2.11")) {
				return err
			}
		}
		run, err := leader.running()
		if err != nil {
			return err
		}
		return run.canPlace(ctx, len(running))
	})
}

func (s *Server) joined(ctx context.Context, remotes int) error {
	var stats Stats
	if err := s.get(ctx, "/varz", &stats); err != nil {
		return err
	}
	if want := remotes * routesPerRemote; stats.Routes != want {
		return fmt.Errorf("%s has %d routes, not %d", s.name, stats.Routes, want)
	}
	return nil
}

// Close stops the servers for good and deletes their stores.
func (c *Cluster) Close() error {
	var errs []error
	for _, s := range c.servers {
		errs = append(errs, s.Close())
	}
	return errors.Join(errs...)
}

func (c *Cluster) running() []*Server {
	return slices.DeleteFunc(c.Servers(), func(s *Server) bool { return !s.Running() })
}
