package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

// runTimeout turns a lost message into an error.
const runTimeout = 2 * time.Minute

// A contender is one client, used in one way, on one workload.
type contender struct {
	client   string
	style    natsStyle
	workload workload

	// Per message, with one entry a round. Times are in microseconds.
	cpu, wall, allocs []float64
}

func (c *contender) dial(ctx context.Context, at endpoint) (client, error) {
	switch c.client {
	case repriseName:
		return dialReprise(ctx, at)
	case natsName:
		return dialNATS(at, c.style)
	}
	return dialFloor(ctx, at)
}

// contenders returns a contender for each of the clients that the options select, and for nats.go
// one in each style.
func (o *options) contenders(w workload, clients ...string) (all []*contender) {
	w.messages = o.scaled(w.messages)
	for _, name := range clients {
		if !o.wants(name) {
			continue
		}
		all = append(all, &contender{client: name, style: natsDefault, workload: w})
		if name == natsName {
			for _, style := range w.styles {
				all = append(all, &contender{client: name, style: style, workload: w})
			}
		}
	}
	return all
}

// measure runs the contenders against a new server, in an order that rotates each round.
func measure(ctx context.Context, o *options, all []*contender) error {
	if len(all) == 0 {
		return nil
	}
	s, err := startServer(ctx, cmp.Or(all[0].workload.server, plainServer))
	if err != nil {
		return err
	}
	defer s.stop()
	for round := range o.rounds + 1 {
		for i := range all {
			c := all[(i+round)%len(all)]
			if err := c.runOnce(ctx, o, s, round == 0); err != nil {
				return fmt.Errorf("%s, %s (%s): %w", c.workload.name, c.client, c.style, err)
			}
		}
	}
	return nil
}

func (c *contender) runOnce(ctx context.Context, o *options, s *server, warmUp bool) error {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	cl, err := c.dial(ctx, s.endpoint)
	if err != nil {
		return err
	}
	defer cl.close()
	r, err := c.workload.prepare(ctx, c.workload, s, cl)
	if err != nil {
		return err
	}
	if warmUp {
		return errors.Join(r.timed(), r.check())
	}
	runtime.GC()
	stopProfile, err := o.profiler.start(c.client)
	if err != nil {
		return err
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	cpuBefore, beforeErr := processCPU()
	start := time.Now()
	err = r.timed()
	wall := time.Since(start)
	cpuAfter, afterErr := processCPU()
	runtime.ReadMemStats(&after)
	if err := errors.Join(err, beforeErr, afterErr, stopProfile()); err != nil {
		return err
	}
	n := float64(c.workload.messages)
	c.cpu = append(c.cpu, (cpuAfter-cpuBefore).Seconds()*1e6/n)
	c.wall = append(c.wall, wall.Seconds()*1e6/n)
	c.allocs = append(c.allocs, float64(after.Mallocs-before.Mallocs)/n)
	return r.check()
}

// best returns the rounds of a client's best style, chosen separately for CPU, wall time and
// allocations. The result is empty for a client that did not run.
func best(all []*contender, client string) (b contender) {
	lower := func(kept, other []float64) bool { return kept == nil || median(other) < median(kept) }
	for _, c := range all {
		if c.client != client {
			continue
		}
		if lower(b.cpu, c.cpu) {
			b.cpu, b.style = c.cpu, c.style
		}
		if lower(b.wall, c.wall) {
			b.wall = c.wall
		}
		if lower(b.allocs, c.allocs) {
			b.allocs = c.allocs
		}
	}
	return b
}

// A profiler writes a file for each timed run of one client, since a CPU profile cannot pause.
type profiler struct {
	path, client string
	files        int
}

func (p *profiler) start(client string) (stop func() error, err error) {
	if p.path == "" || client != p.client {
		return func() error { return nil }, nil
	}
	p.files++
	f, err := os.Create(fmt.Sprintf("%s.%d", p.path, p.files))
	if err != nil {
		return nil, err
	}
	return func() error { pprof.StopCPUProfile(); return f.Close() }, pprof.StartCPUProfile(f)
}
