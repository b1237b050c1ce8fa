package main

import (
	"context"
	"math"
	"slices"
)

// A goal is a workload with its targets. CPU and throughput are ratios to nats.go, and more is better.
type goal struct {
	workload
	cpu, allocs, throughput float64
}

const smallSize = 128

var (
	pullStyles = []natsStyle{natsFetch, natsOlderAPI, natsLargeBuffer}

	consumeLoad   = workload{name: "Consume and ack", prepare: consume, messages: 80_000, size: smallSize, width: 1, styles: pullStyles}
	asyncLoad     = workload{name: "Async publish", prepare: asyncPublish, messages: 80_000, size: smallSize, width: 1, styles: []natsStyle{natsOlderAPI, natsLargeBuffer}}
	publishLoad   = workload{name: "Core publish", prepare: corePublish, messages: 1_000_000, size: smallSize, width: 1, styles: []natsStyle{natsLargeBuffer}}
	subscribeLoad = workload{name: "Core subscribe", prepare: coreSubscribe, messages: 500_000, size: smallSize, width: 1, styles: []natsStyle{natsChannel}}
	requestLoad   = workload{name: "Request and reply", prepare: requestReply, messages: 5000, size: smallSize, width: 1}
	fetchLoad     = workload{name: "Fetch(1) and ack", prepare: fetchOne, messages: 4000, size: smallSize, width: 1}
)

// with returns a changed copy under a longer name.
func (w workload) with(suffix string, change func(*workload)) workload {
	w.name += ", " + suffix
	change(&w)
	return w
}

func runTargets(ctx context.Context, o *options) error {
	nakLoad := consumeLoad
	nakLoad.name, nakLoad.handling = "Consume and delayed NAK", nakForLater
	retryLoad := consumeLoad
	retryLoad.name, retryLoad.handling, retryLoad.messages = "Consume, short delayed NAK, and ack of the retry", nakOnce, 40_000
	return compare(ctx, o, "Costs, 128-byte messages", []goal{
		{consumeLoad, 1.5, 0.25, 0.95},
		{consumeLoad.with("reading headers and metadata", func(w *workload) { w.handling = readAndAck }), 2, 0.25, 0.95},
		{nakLoad, 2, 0.25, 0.95},
		{retryLoad, 1, 0.25, math.NaN()},
		{asyncLoad, 3.5, 1, 1.2},
		{publishLoad.with("1 goroutine", func(*workload) {}), 1.3, 0, 1},
		{publishLoad.with("8 goroutines", func(w *workload) { w.width = 8 }), 1.3, 0, 1},
		{subscribeLoad, 1.5, 0.25, 0.95},
		{requestLoad, 1, 3, 1},
		{fetchLoad, 1.8, 3, 1.4},
	})
}

func runVariants(ctx context.Context, o *options) error {
	const withinNoise = 0.9
	var goals []goal
	add := func(w workload) { goals = append(goals, goal{w, withinNoise, math.NaN(), withinNoise}) }
	for _, base := range []workload{consumeLoad, asyncLoad, publishLoad, subscribeLoad, requestLoad} {
		add(base.with("16 KiB", func(w *workload) { w.size, w.messages = 16<<10, min(w.messages/4, 4000) }))
		add(base.with("1 MiB", func(w *workload) { w.size, w.messages = 1<<20, 64 }))
		add(base.with("TLS", func(w *workload) { w.server, w.messages = tlsServer, w.messages/4 }))
		add(base.with("WebSocket", func(w *workload) { w.server, w.messages = wsServer, w.messages/4 }))
	}
	for _, base := range []workload{consumeLoad, asyncLoad, fetchLoad} {
		add(base.with("file storage", func(w *workload) { w.onFile, w.messages = true, w.messages/4 }))
	}
	return compare(ctx, o, "Large messages, TLS, WebSocket and file storage", goals)
}

func compare(ctx context.Context, o *options, title string, goals []goal) error {
	t := table{title: title, columns: []string{
		"Workload", "Times less CPU", "Allocations", "Times the throughput", "CPU µs", "Messages/s",
		"nats.go: allocations", "nats.go: least CPU with", "Floor: times less CPU", "Floor: times the throughput",
	}}
	for _, g := range goals {
		if !o.filter.MatchString(g.name) {
			continue
		}
		all := o.contenders(g.workload, repriseName, natsName, floorName)
		// The floor reads no metadata, so it cannot tell a retry, and it has no WebSocket.
		if g.handling == nakOnce || g.server == wsServer {
			all = o.contenders(g.workload, repriseName, natsName)
		}
		if err := measure(ctx, o, all); err != nil {
			return err
		}
		ours, peer, bare := best(all, repriseName), best(all, natsName), best(all, floorName)
		t.row(g.name, atLeast(medianRatio(peer.cpu, ours.cpu), g.cpu), atMost(median(ours.allocs), g.allocs),
			atLeast(medianRatio(peer.wall, ours.wall), g.throughput), figure(median(ours.cpu)), figure(1e6/median(ours.wall)),
			figure(median(peer.allocs)), string(peer.style),
			figure(medianRatio(peer.cpu, bare.cpu)), figure(medianRatio(peer.wall, bare.wall)))
	}
	return nil
}

// measurePair interleaves two workloads on one server, in each client's default style.
func measurePair(ctx context.Context, o *options, a, b workload) (first, second []*contender, err error) {
	a.styles, b.styles = nil, nil
	first, second = o.contenders(a, repriseName, natsName), o.contenders(b, repriseName, natsName)
	return first, second, measure(ctx, o, slices.Concat(first, second))
}

func runDefaults(ctx context.Context, o *options) error {
	w := consumeLoad.with("default options", func(w *workload) { w.untuned = true })
	if !o.filter.MatchString(w.name) {
		return nil
	}
	tuned, untuned, err := measurePair(ctx, o, consumeLoad, w)
	if err != nil {
		return err
	}
	share := func(client string) float64 { return medianRatio(best(tuned, client).wall, best(untuned, client).wall) }
	t := table{title: "Share of the tuned rate", columns: []string{"Workload", "Reprise", "nats.go"}}
	t.row(w.name, atLeast(share(repriseName), 0.9), figure(share(natsName)))
	return nil
}

func runScaling(ctx context.Context, o *options) error {
	const flat = 1.25
	t := table{title: "Cost of a message at ten times the load", columns: []string{
		"Workload", "CPU µs before", "CPU µs after", "Growth", "Allocations before", "Allocations after", "nats.go: growth",
	}}
	for _, step := range []struct {
		large  workload
		shrink func(*workload)
	}{
		{consumeLoad.with("15,000 to 150,000 messages", func(w *workload) { w.messages = 150_000 }), func(w *workload) { w.messages /= 10 }},
		{subscribeLoad.with("100 to 1000 subscriptions", func(w *workload) { w.width, w.messages = 1000, 150_000 }), func(w *workload) { w.width /= 10 }},
		{requestLoad.with("100 to 1000 at once", func(w *workload) { w.width, w.messages = 1000, 30_000 }), func(w *workload) { w.width /= 10 }},
	} {
		if !o.filter.MatchString(step.large.name) {
			continue
		}
		small, large, err := measurePair(ctx, o, step.large.with("before", step.shrink), step.large)
		if err != nil {
			return err
		}
		before, after := best(small, repriseName), best(large, repriseName)
		t.row(step.large.name, figure(median(before.cpu)), figure(median(after.cpu)), atMost(medianRatio(after.cpu, before.cpu), flat),
			figure(median(before.allocs)), figure(median(after.allocs)),
			figure(medianRatio(best(large, natsName).cpu, best(small, natsName).cpu)))
	}
	return nil
}
