// Bench compares Reprise with nats.go and with a bare socket loop, against a
// server in another process, and prints Markdown tables.
//
//	go run ./bench
//	go run ./bench -suites targets -run 'Consume and ack' -cpuprofile cpu.prof
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// A suite measures the workloads that the options select and prints one table.
type suite struct {
	name string
	run  func(context.Context, *options) error
}

// suites is the one place to add a suite. One that compares costs lists
// workloads and calls measure; any other starts from startServer.
var suites = []suite{
	{"targets", runTargets},
	{"variants", runVariants},
	{"defaults", runDefaults},
	{"worker", runWorker},
	{"parked", runParked},
	{"herd", runHerd},
	{"bulk", runBulk},
	{"console", runConsole},
	{"keys", runKeys},
	{"batches", runBatches},
	{"scaling", runScaling},
	{"objects", runObjects},
	{"lateness", runLateness},
	{"sweep", runSweep},
}

type options struct {
	filter   *regexp.Regexp
	clients  []string
	rounds   int
	scale    float64
	million  bool
	chart    string
	profiler profiler
}

func (o *options) scaled(n int) int { return max(1, int(float64(n)*o.scale)) }

func (o *options) wants(client string) bool { return slices.Contains(o.clients, client) }

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if kind := os.Getenv(serveVariable); kind != "" {
		return serve(ctx, serverKind(kind))
	}
	var names []string
	for _, s := range suites {
		names = append(names, s.name)
	}
	var o options
	allClients := []string{repriseName, natsName, floorName}
	suiteList := flag.String("suites", strings.Join(names, ","), "suites to run")
	clientList := flag.String("clients", strings.Join(allClients, ","), "clients to run")
	pattern := flag.String("run", "", "run only the workloads whose name matches this `regexp`")
	flag.IntVar(&o.rounds, "rounds", 5, "measured rounds of each cost workload, after one to warm up")
	flag.Float64Var(&o.scale, "scale", 1, "factor on message counts, on the size of the object and on the length of retry flows")
	flag.BoolVar(&o.million, "million", false, "in the parked suite, also measure with 1,000,000 parked retries")
	flag.StringVar(&o.chart, "chart", "docs/lateness.svg", "`file` that a complete sweep at full scale draws")
	flag.StringVar(&o.profiler.path, "cpuprofile", "", "write a CPU profile of each timed run to `prefix`.N; go tool pprof merges them")
	flag.StringVar(&o.profiler.client, "profile-client", repriseName, "the client that -cpuprofile follows")
	heap := flag.Uint("heap", 0, "`MiB` that the clients' process keeps alive, as an application would; the collector then runs less often")
	flag.Parse()

	chosen, suiteErr := choose("suite", *suiteList, names)
	_, profileErr := choose("client", o.profiler.client, allClients)
	var clientErr, patternErr error
	o.clients, clientErr = choose("client", *clientList, allClients)
	o.filter, patternErr = regexp.Compile(*pattern)
	if err := errors.Join(suiteErr, clientErr, profileErr, patternErr); err != nil {
		return err
	}
	if o.rounds < 1 || o.scale <= 0 || flag.NArg() > 0 {
		return errors.New("-rounds and -scale must be positive, and there are no arguments")
	}
	defer runtime.KeepAlive(make([]byte, *heap<<20))
	fmt.Printf("%s. Rounds: %d. Scale: %g. Heap: %d MiB.\n", hardware(), o.rounds, o.scale, *heap)
	for _, s := range suites {
		if !slices.Contains(chosen, s.name) {
			continue
		}
		if err := s.run(ctx, &o); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

func choose(what, list string, known []string) ([]string, error) {
	chosen := strings.Split(list, ",")
	for _, name := range chosen {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no %s %q: there are %s", what, name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}
