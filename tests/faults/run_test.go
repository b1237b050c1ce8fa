//go:build unix

package faults_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/tests/internal/testkit"
)

var (
	long         = flag.Bool("long", false, "make the fault run one of at least 2,000,000 messages and 300 faults")
	withOutages  = flag.Bool("outages", false, "make the fault run one of 25 outages, such as the loss of all servers")
	seed         = flag.Uint64("seed", 1, "the seed of the fault run")
	faultCount   = flag.Int("faults", 0, "end a long run, or one of outages, after this many faults")
	faultPattern = flag.String("kinds", "", "have only the kinds of fault that match this regexp")
	onlyLoads    = flag.String("workloads", "", "have only the workloads that match this regexp")
)

// scale is the size of a run. It goes on until it has both the faults and the messages.
type scale struct {
	workers, faults, messages, rate int
	longestFault                    time.Duration
	// timed has the run wait for a recovery after each fault. Otherwise it waits for the first
	// workload alone, and for the others at the end of a round.
	timed bool
}

func planRun(r *rig) ([]fault, scale) {
	faults := otherFaults
	if r.parks {
		faults = slices.Concat(serverFaults, otherFaults, newerFaults)
	}
	if *withOutages {
		faults = outages
	}
	faults = matching(*faultPattern, faults, func(f fault) string { return f.name })
	size := scale{workers: 3, faults: 300, messages: 2_000_000, rate: 2000, longestFault: 1500 * time.Millisecond, timed: true}
	switch {
	case *faultCount > 0, *withOutages:
		size.faults, size.messages = cmp.Or(*faultCount, 25), 0
	case !*long:
		size = scale{workers: 2, faults: len(faults), rate: 200, longestFault: 200 * time.Millisecond}
	}
	return faults, size
}

func matching[T any](pattern string, all []T, name func(T) string) []T {
	wanted := regexp.MustCompile(pattern)
	return slices.DeleteFunc(slices.Clone(all), func(v T) bool { return !wanted.MatchString(name(v)) })
}

func TestNothingIsLostThroughFaults(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	r := newRig(t, matching(*onlyLoads, allWorkloads, (*workload).String), cluster.Servers()...)
	faults, size := planRun(r)
	require.NotEmpty(t, faults, "no kind of fault matches")
	require.NotEmpty(t, r.ledgers, "no workload matches")
	r.startWorkers(size.workers)
	stopPublishing, stopOperating := r.publish(*seed, size.rate), r.operate()
	_, err := r.awaitDelivery(r.ledgers, true)
	require.NoError(t, err)

	s := &saboteur{rig: r, cluster: cluster, random: rand.New(rand.NewPCG(*seed, 0)), longest: size.longestFault}
	past := s.run(faults, size)
	if !t.Failed() {
		assert.NoError(t, testkit.Poll(patience, r.missingActivity))
	}
	stopPublishing()
	stopOperating()
	s.awaitCluster()
	r.finish()
	if err := testkit.Poll(requestTime, cluster.replicasAgree); err != nil {
		t.Log(err)
	}

	audits := r.audit(past)
	t.Logf("seed %d: %+v\n%s\n%s", *seed, r.ledgers.activity(), workloadTable(audits), faultTable(past, audits))
	for _, a := range audits {
		for kind, ids := range a.breaches {
			t.Errorf("%d times in %v, a job %s:\n%s", len(ids), a.of, kind, a.story(ids))
		}
		for _, c := range slices.Concat(a.early[:min(len(a.early), 5)], a.afterCancel[:min(len(a.afterCancel), 50)]) {
			t.Logf("the call at %v was early, or came after a cancel: %s", c.Start, a.story([]int{c.ID}))
		}
	}
}

// run has the faults follow one another, in rounds that have each kind once.
func (s *saboteur) run(faults []fault, size scale) (past history) {
	var round []int
	for len(past) < size.faults || s.ledgers.activity().acked < size.messages {
		require.Less(s.t, len(past), 10*size.faults, "publishers get too few acks")
		if len(round) == 0 {
			round = s.random.Perm(len(faults))
			// The faults that excuse nothing come together, so that the others do not excuse what they cause.
			slices.SortStableFunc(round, func(a, b int) int {
				return cmp.Compare(min(faults[a].harm, losesDeliveries), min(faults[b].harm, losesDeliveries))
			})
		}
		e := episode{fault: faults[round[0]], began: now()}
		round = round[1:]
		e.inject(s)
		e.healed = now()
		awaited := s.ledgers[:1]
		if size.timed {
			// The time that a new job takes under shared limits is that of their backlog.
			awaited = slices.DeleteFunc(slices.Clone(s.ledgers), func(l *ledger) bool { return l.of.limits.Shared && l != s.ledgers[0] })
		}
		last, err := s.awaitDelivery(awaited, size.timed)
		if e.recovered = now(); err == nil && len(round) == 0 {
			_, err = s.awaitDelivery(s.ledgers, true)
		}
		past = append(past, e)
		s.t.Logf("%v fault %d: %s for %v; recovery took %v, last of %s; %d acked",
			e.began, len(past), e.name, e.healed.sub(e.began).Round(time.Millisecond), e.recovery(), last, s.ledgers.activity().acked)
		if !assert.NoError(s.t, err, "delivery did not resume") {
			break // The audit may tell why.
		}
	}
	return past
}

// missingActivity fails until the run has had all that its workloads are there for.
func (r *rig) missingActivity() error {
	seen := r.ledgers.activity()
	counts := []int{seen.snoozes, seen.replays}
	if r.parks {
		counts = append(counts, seen.ranNow, seen.cancels)
	}
	for _, l := range r.ledgers {
		if l.of.withPeer {
			counts = append(counts, seen.peerCalls)
		}
		if l.of.limits.Breaker != nil {
			counts = append(counts, seen.breakerOpenings)
		}
	}
	if slices.Contains(counts, 0) {
		return fmt.Errorf("the run lacks some of %+v", seen)
	}
	return nil
}
