package main

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"strings"

	"github.com/nats-io/nats.go"
)

// A table prints Markdown as its rows are measured, and nothing if it gets none.
type table struct {
	title   string
	columns []string
	started bool
}

func (t *table) row(cells ...string) {
	if !t.started {
		t.started = true
		fmt.Printf("\n### %s\n\n| %s |\n|%s\n", t.title, strings.Join(t.columns, " | "), strings.Repeat("---|", len(t.columns)))
	}
	fmt.Printf("| %s |\n", strings.Join(cells, " | "))
}

func figure(v float64) string {
	switch {
	case math.IsNaN(v):
		return "-"
	case math.Abs(v) >= 100:
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.2f", v)
}

func atLeast(v, target float64) string { return judged(v, "≥", target, v >= target) }

// atMost judges the figure as printed: the runtime's own few allocations must not fail a target of 0.
func atMost(v, target float64) string {
	return judged(v, "≤", target, math.Round(v*100)/100 <= target)
}

func judged(v float64, relation string, target float64, met bool) string {
	if math.IsNaN(v) || math.IsNaN(target) {
		return figure(v)
	}
	mark := "**miss**"
	if met {
		mark = "pass"
	}
	return fmt.Sprintf("%s (%s %g, %s)", figure(v), relation, target, mark)
}

func hardware() string {
	model := "CPU model unknown"
	info, _ := os.ReadFile("/proc/cpuinfo") // Only Linux has it.
	if m := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); m != nil {
		model = string(m[1])
	}
	return fmt.Sprintf("%s, %d cores shared with the server, %s/%s, %s, nats.go %s",
		model, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), nats.Version)
}
