package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"strconv"
	"time"
)

// onTime is the p99 lateness, in milliseconds, up to which retries count as on time under heavy load.
const onTime = 50

func steady(naks int) flow {
	return flow{naks: naks, delay: 500 * time.Millisecond, length: 5 * time.Second, connections: 1, replicas: 1}
}

func (f flow) String() string {
	name := fmt.Sprintf("%d NAKs/s, %v delay", f.naks, f.delay)
	if f.connections > 1 {
		name += fmt.Sprintf(", %d connections", f.connections)
	}
	if f.replicas > 1 {
		name += fmt.Sprintf(", %d replicas", f.replicas)
	}
	if f.unpaced {
		name += ", beside an unpaced worker"
	}
	if f.lease > 0 {
		name += fmt.Sprintf(", %v lease", f.lease)
	}
	if f.waiting > 0 {
		name += fmt.Sprintf(", %d waiting", f.waiting)
	}
	if f.acks > 0 {
		name += fmt.Sprintf(", %d acks/s", f.acks)
	}
	return name
}

func latenessTable(title string) *table {
	return &table{title: title, columns: []string{
		"Flow", "p50 ms", "p99 ms", "Early", "NAKs/s reached", "nats.go: p50 ms", "nats.go: p99 ms", "nats.go: early",
	}}
}

// report runs the flow once for each client and adds its row. It returns the outcomes by client.
func (f flow) report(ctx context.Context, o *options, t *table, target float64) (map[string]outcome, error) {
	if !o.filter.MatchString(f.String()) {
		return map[string]outcome{}, nil
	}
	kind := plainServer
	if f.replicas > 1 {
		kind = threeNodes
	}
	s, err := startServer(ctx, kind)
	if err != nil {
		return nil, err
	}
	defer s.stop()
	outcomes := map[string]outcome{}
	for _, name := range []string{repriseName, natsName} {
		if !o.wants(name) {
			continue
		}
		if outcomes[name], err = f.run(ctx, o, s, name); err != nil {
			return nil, fmt.Errorf("%v, %s: %w", f, name, err)
		}
	}
	ours, peer := outcomes[repriseName], outcomes[natsName]
	t.row(f.String(), figure(percentile(ours.lateness, 50)), atMost(ours.p99(), target), ours.earlyCell(), figure(cmp.Or(ours.rate, peer.rate)),
		figure(percentile(peer.lateness, 50)), figure(peer.p99()), peer.earlyCell())
	return outcomes, nil
}

func (out outcome) p99() float64 { return percentile(out.lateness, 99) }

func (out outcome) earlyCell() string {
	switch {
	case out.lateness == nil:
		return "-"
	case out.early > 0:
		return strconv.Itoa(out.early) + " (**miss**)"
	}
	return "0"
}

// with returns a changed copy.
func (f flow) with(change func(*flow)) flow {
	change(&f)
	return f
}

func runLateness(ctx context.Context, o *options) error {
	onServer := func(f *flow) { f.delay, f.lease = 2500*time.Millisecond, 2*time.Second }
	crowded := steady(100).with(func(f *flow) { f.waiting, f.acks = 20_000, 5000 })
	t := latenessTable("Retry lateness")
	for _, row := range []struct {
		flow
		target float64
	}{
		{steady(200), 6},
		{steady(1000), 6},
		{steady(1000).with(func(f *flow) { f.replicas = 3 }), 6},
		{steady(1000).with(func(f *flow) { f.unpaced = true }), 10},
		{steady(1000).with(func(f *flow) { f.waiting = 200_000 }), 10},
		{steady(1000).with(func(f *flow) { f.connections = 16 }), 10},
		{steady(1000).with(func(f *flow) { f.delay = 20 * time.Millisecond }), 10},
		{steady(5000), 30},
		{steady(20_000), 30},
		{crowded, 25},
		{steady(1000).with(onServer), math.NaN()},
		{crowded.with(onServer), math.NaN()},
	} {
		if _, err := row.report(ctx, o, t, row.target); err != nil {
			return err
		}
	}
	return nil
}

func runSweep(ctx context.Context, o *options) error {
	rates := []int{20, 200, 1000, 5000, 10_000, 20_000, 40_000}
	t := latenessTable("Retry lateness against NAK rate, 3-second flows")
	peer := series{name: "nats.go", color: "#c2410c"}
	alone := series{name: "Reprise", color: "#1d4ed8"}
	beside := series{name: "Reprise, beside an unpaced worker with as many NAKs", color: "#047857"}
	for _, rate := range rates {
		f := steady(rate)
		f.length = 3 * time.Second
		outcomes, err := f.report(ctx, o, t, onTime)
		if err != nil {
			return err
		}
		alone.add(outcomes[repriseName])
		peer.add(outcomes[natsName])
		if f.unpaced = true; 2*rate > rates[len(rates)-1] {
			continue
		}
		if outcomes, err = f.report(ctx, o, t, onTime); err != nil {
			return err
		}
		beside.add(outcomes[repriseName])
	}
	// A partial or shortened sweep leaves the published chart alone.
	if o.scale < 1 || len(alone.p99) < len(rates) || len(peer.p99) < len(rates) || len(beside.p99) < len(rates)-1 {
		return nil
	}
	return os.WriteFile(o.chart, drawChart(rates, peer, beside, alone), 0o600)
}
