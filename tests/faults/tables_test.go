//go:build unix

package faults_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// align lines up the columns of rows whose cells end in tabs.
func align(rows []string) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(w, strings.Join(rows, "\n"))
	_ = w.Flush()
	return b.String()
}

// workloadTable has a row for each workload, and then what only some of them have.
func workloadTable(audits []*audit) string {
	rows := []string{"workload\tacked\thandled\tletters\tcancelled\tperhaps cancelled\tlost\tduplicates\tretries\tunparked\tearly\tafter a cancel\tstored twice\t"}
	var notes string
	for _, a := range audits {
		rows = append(rows, fmt.Sprintf("%v"+strings.Repeat("\t%d", 12)+"\t", a.of, a.acked, a.handled, a.deadLettered, a.cancelled, a.perhapsCancelled,
			len(a.breaches[lost]), len(a.duplicates), a.retries, a.unparked, len(a.early), len(a.afterCancel), a.storedTwice))
		switch {
		case a.of.limits.Ordered:
			notes += fmt.Sprintf("%v: %d duplicates came after a later job of their key\n", a.of, a.repeatsOutOfOrder)
		case a.of.limits.Shared:
			notes += fmt.Sprintf("%v: a key had at most %d calls at once, and %d in a second\n", a.of, a.mostAtOnce, a.mostInASecond)
		}
	}
	return align(rows) + notes
}

// faultTable has a row for each kind of fault. It counts a duplicate or an early retry with
// the last fault before it, though one that waited for a lease may stem from an earlier.
func faultTable(past history, audits []*audit) string {
	recoveries := map[string][]time.Duration{}
	for _, e := range past {
		recoveries[e.name] = append(recoveries[e.name], e.recovery())
	}
	duplicates, early := map[string]int{}, map[string]int{}
	for _, a := range audits {
		for _, c := range a.duplicates {
			duplicates[past.lastBefore(c.Start)]++
		}
		for _, c := range a.early {
			early[past.lastBefore(c.Start)]++
		}
	}
	rows := []string{"fault\ttimes\tmedian recovery\tworst\tduplicates\tearly\t"}
	for _, name := range slices.Sorted(maps.Keys(recoveries)) {
		took := slices.Sorted(slices.Values(recoveries[name]))
		rows = append(rows, fmt.Sprintf("%s\t%d\t%v\t%v\t%d\t%d\t", name, len(took), took[len(took)/2], took[len(took)-1], duplicates[name], early[name]))
	}
	return align(rows)
}

func (e episode) recovery() time.Duration { return e.recovered.sub(e.healed).Round(time.Millisecond) }
