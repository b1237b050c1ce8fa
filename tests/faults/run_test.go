//go:build unix

package faults_test

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/natstest"
)

var (
	long  = flag.Bool("long", false, "make the fault run one of at least 200,000 messages and 100 faults")
	harsh = flag.Bool("outages", false, "make the fault run one of 25 outages, such as the loss of all servers")
	seed  = flag.Uint64("seed", 1, "the seed of the fault run")
)

// scale is the size of a run. It goes on until it has both the faults and the messages.
type scale struct {
	workers, faults, messages, rate int
	longestFault                    time.Duration
}

func TestNothingIsLostThroughFaults(t *testing.T) {
	t.Parallel()
	faults := bearableFaults(t)
	size := scale{workers: 2, faults: len(faults), messages: 500, rate: 200, longestFault: 200 * time.Millisecond}
	if *long {
		size = scale{workers: 3, faults: 100, messages: 200_000, rate: 1500, longestFault: 1500 * time.Millisecond}
	}
	if *harsh {
		faults, size = outages, scale{workers: 3, faults: 25, messages: 20_000, rate: 1500, longestFault: 1500 * time.Millisecond}
	}
	cluster := natstest.StartCluster(t, childServers(t))
	r := newRig(t, size.workers, cluster.Servers()...)
	s := &saboteur{rig: r, cluster: cluster, random: rand.New(rand.NewPCG(*seed, 0)), longest: size.longestFault}
	stopPublishing := r.publish(*seed, size.rate)
	require.NoError(t, r.awaitDelivery(true))

	var past history
	var round []int // Each round has every kind of fault once.
	for n := 0; n < size.faults || r.ledger.size() < size.messages; n++ {
		require.Less(t, n, 10*size.faults, "publishers get too few acks")
		if len(round) == 0 {
			round = s.random.Perm(len(faults))
		}
		f, began := faults[round[0]], time.Now()
		round = round[1:]
		f.inject(s)
		healed := time.Now()
		// A trip through the retry stream takes most of a second, so the short run awaits only one.
		if !assert.NoError(t, r.awaitDelivery(*long || *harsh || len(round) == 0), "delivery did not resume after fault %d: %s", n+1, f.name) {
			break // The ledger may tell why.
		}
		took := time.Since(healed).Round(time.Millisecond)
		past = append(past, episode{f.name, began, took})
		t.Logf("%s fault %d: %s; recovery took %v; %d acked", began.Format(clockTime), n+1, f.name, took, r.ledger.size())
	}
	stopPublishing()
	require.NoError(t, cluster.WaitReady(t.Context()))
	js := r.inspector()
	r.finish(js)

	v, h := r.audit(js)
	t.Logf("seed %d\n%v\n%s", *seed, v, past.table(v))
	for _, a := range v.early[:min(len(v.early), 20)] {
		t.Logf("attempt %d was early at %s", a.N, r.ledger.story([]int{a.ID}, h))
	}
	assert.Empty(t, v.lost, "lost:\n%s", r.ledger.story(v.lost, h))
	assert.Empty(t, v.doubled, "doubled letters:\n%s", r.ledger.story(v.doubled, h))
	assert.Empty(t, v.misplaced, "the server has not kept what it acked:\n%s", r.ledger.story(v.misplaced, h))
	assert.Positive(t, v.deadLettered)
	assert.Greater(t, v.retries, v.unparked)
}

func TestLedgerCatchesPlantedLossesAndADoubledLetter(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, natstest.Start(t, nil))
	publisher := r.publisher()
	for _, j := range []job{{1, succeeds}, {2, vanishes}, {3, rejected}, {4, parked}, {5, exhausted}, {6, retried}} {
		require.True(t, eventually(func() bool { return r.publishOne(t.Context(), publisher, j) == nil }))
	}
	js := r.inspector()
	r.finish(js)
	v, _ := r.audit(js)
	assert.Equal(t, []int{2}, v.lost, "a message was acked and not handled")
	assert.Empty(t, v.doubled)
	require.Equal(t, 2, v.deadLettered)

	letters, err := js.Stream(t.Context(), letterStream)
	require.NoError(t, err)
	const subjects = "$REPRISE.DEAD." + streamName + ".letter." + consumerName
	ofRejected, err := letters.GetLastMsgForSubject(t.Context(), subjects+".3.*")
	require.NoError(t, err)
	ofExhausted, err := letters.GetLastMsgForSubject(t.Context(), subjects+".5.*")
	require.NoError(t, err)
	require.NoError(t, letters.DeleteMsg(t.Context(), ofExhausted.Sequence))
	_, err = js.Publish(t.Context(), subjects+".3.0", ofRejected.Data)
	require.NoError(t, err)

	v, _ = r.audit(js)
	assert.Equal(t, []int{2, 5}, v.lost, "a message was terminated and has no letter")
	assert.Equal(t, []int{3}, v.doubled)
}
