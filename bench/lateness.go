package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"time"
)

// onTime is the p99 lateness, in milliseconds, up to which pacing counts as working under heavy load.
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
	if f.waiting > 0 {
		name += fmt.Sprintf(", %d waiting, %d acks/s", f.waiting, f.acks)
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

func runLateness(ctx context.Context, o *options) error {
	var flows []flow
	for _, delay := range []time.Duration{500 * time.Millisecond, 20 * time.Millisecond} {
		for _, connections := range []int{1, 4, 16} {
			f := steady(1000)
			f.delay, f.connections = delay, connections
			flows = append(flows, f)
		}
	}
	slow, fast, crowded := steady(200), steady(1000), steady(100)
	slow.replicas, fast.replicas = 3, 3
	crowded.waiting, crowded.acks = 20_000, 5000
	t := latenessTable("Retry lateness")
	for _, f := range append(flows, steady(200), steady(5000), slow, fast, crowded) {
		target := 25.0
		if f.naks+f.acks >= 5000 {
			target = onTime
		}
		if _, err := f.report(ctx, o, t, target); err != nil {
			return err
		}
	}
	return nil
}

func runSweep(ctx context.Context, o *options) error {
	rates := []int{20, 200, 1000, 5000, 10_000, 20_000, 40_000, 80_000}
	t := latenessTable("Retry lateness against NAK rate, 3-second flows")
	p99 := map[string][]float64{}
	failsAt := 0
	for _, rate := range rates {
		f := steady(rate)
		f.length = 3 * time.Second
		outcomes, err := f.report(ctx, o, t, onTime)
		if err != nil {
			return err
		}
		for name, out := range outcomes {
			p99[name] = append(p99[name], out.p99())
		}
		if failsAt == 0 && outcomes[repriseName].p99() > onTime {
			failsAt = rate
		}
	}
	if failsAt > 0 {
		fmt.Printf("\nReprise's p99 first exceeds %d ms at %d NAKs a second.\n", onTime, failsAt)
	}
	// A partial or shortened sweep leaves the published chart alone.
	if o.scale < 1 || len(p99[repriseName]) < len(rates) || len(p99[natsName]) < len(rates) {
		return nil
	}
	return os.WriteFile(o.chart, drawChart(rates, p99[repriseName], p99[natsName]), 0o600)
}
