//go:build unix

package faults_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// These tests plant breaches, to show that the audit would notice them.

// plant publishes a job of each fate, all with one key.
func (r *rig) plant(of *workload, key int, fates ...fate) {
	var jobs []job
	for _, f := range fates {
		jobs = append(jobs, job{of: of, id: r.ledgers.named(of.name).issue(), key: key, fate: f, born: now()})
	}
	for _, j := range jobs {
		testkit.Await(r.t, "the ack of a publish", func() error { return r.publishOne(r.t.Context(), r.js, j) })
	}
}

func TestAuditCatchesPlantedLossesAndADoubledLetter(t *testing.T) {
	t.Parallel()
	r := newRig(t, []*workload{plain}, natstest.Start(t, nil))
	r.plant(plain, 0, succeeds, vanishes, rejected, parked, exhausted, retried)
	r.startWorkers(1)
	r.finish()
	a := r.audit(nil)[0]
	assert.Equal(t, map[breach][]int{lost: {2}}, a.breaches, "a message was acked and not handled")
	require.Equal(t, 2, a.deadLettered)

	letters, err := r.admin.Stream(t.Context(), letterStream)
	require.NoError(t, err)
	subjects := "$REPRISE.DEAD." + streamName + ".letter." + plain.name
	ofRejected, err := letters.GetLastMsgForSubject(t.Context(), subjects+".3.*")
	require.NoError(t, err)
	ofExhausted, err := letters.GetLastMsgForSubject(t.Context(), subjects+".5.*")
	require.NoError(t, err)
	require.NoError(t, letters.DeleteMsg(t.Context(), ofExhausted.Sequence))
	_, err = r.admin.Publish(t.Context(), subjects+".3.0", ofRejected.Data)
	require.NoError(t, err)

	assert.Equal(t, map[breach][]int{lost: {2, 5}, doubledLetter: {3}}, r.audit(nil)[0].breaches)
}

func TestAuditCatchesAWorkerWithoutOrderLimitsOrEnoughAttempts(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	for flawed, want := range map[bool][][]breach{
		false: {nil, nil, nil},
		true:  {{givenUpEarly}, {outOfOrder}, {overRate, overConcurrent}},
	} {
		t.Run(map[bool]string{false: "sound", true: "flawed"}[flawed], func(t *testing.T) {
			t.Parallel()
			r := newRig(t, []*workload{plain, ordered, shared}, natstest.Start(t, nil))
			r.deployment.Flawed = flawed
			r.startWorkers(3)
			testkit.Await(t, "all workers to pull", func() bool {
				r.plant(shared, 2+r.ledgers.named(shared.name).newest(), succeeds)
				return len(r.workersBehind(shared, func(at *reach) bool { return at.newest.Load() == 0 })) == 0
			})
			r.plant(plain, 0, exhausted)
			r.plant(ordered, 0, parked, succeeds)
			r.plant(shared, 0, slices.Repeat([]fate{dawdles}, 18)...)
			r.plant(shared, 1, slices.Repeat([]fate{succeeds}, 45)...)
			r.finish()
			for i, a := range r.audit(nil) {
				assert.ElementsMatch(t, want[i], slices.Collect(maps.Keys(a.breaches)), a.of)
			}
		})
	}
}

func ms(n int) instant { return instant(time.Duration(n) * time.Millisecond) }

// auditOf audits jobs that are stored in the order of their ids, from 1.
func auditOf(of *workload, past history, fates []fate, letters map[int][]uint64, calls ...call) *audit {
	l, h := newLedger(of), &holdings{letters: letters}
	for _, f := range fates {
		id := l.issue()
		l.published(id, uint64(id))
		h.stored = append(h.stored, storedJob{job{of: of, id: id, fate: f}, uint64(id)})
	}
	for _, c := range calls {
		c.End = max(c.End, c.Start)
		l.called(c)
	}
	return newAudit(l, h, past)
}

func TestAuditExcusesAMissingAttemptOnlyIfADeliveryCanHaveBeenLost(t *testing.T) {
	t.Parallel()
	during := func(h harm) history { return history{{fault{harm: h}, ms(150), ms(160), ms(170)}} }
	for name, c := range map[string]struct {
		past   history
		second call
		gap    int
		want   []int
	}{
		"all four":           {second: call{N: 2, Result: failed}},
		"no call":            {want: []int{1}},
		"only a snooze":      {second: call{N: 2, Result: snoozed}, want: []int{1}},
		"in a pause":         {past: during(keepsDeliveries), want: []int{1}},
		"in a crash":         {past: during(losesDeliveries)},
		"a lease has passed": {gap: 2000},
	} {
		calls := []call{{N: 1, Start: ms(100)}, {N: 3, Start: ms(300 + c.gap)}, {N: 4, Start: ms(400 + c.gap)}}
		for i := range calls {
			calls[i].ID, calls[i].Result = 1, failed
		}
		if c.second.N > 0 {
			c.second.ID, c.second.Start = 1, ms(200)
			calls = append(calls, c.second)
		}
		a := auditOf(plain, c.past, []fate{exhausted}, map[int][]uint64{1: {1}}, calls...)
		assert.Equal(t, c.want, a.breaches[givenUpEarly], name)
	}
}

func TestAuditCatchesADelayedJobThatRunsTooSoon(t *testing.T) {
	t.Parallel()
	a := auditOf(plain, nil, []fate{delayed, delayed}, nil,
		call{ID: 1, N: 1, Start: instant(job{id: 1}.wait()) - 1, Result: handled},
		call{ID: 2, N: 1, Start: instant(job{id: 2}.wait()), Result: handled})
	assert.Equal(t, map[breach][]int{tooSoon: {1}}, a.breaches)
}

func TestAuditCatchesACancelledRetryThatRuns(t *testing.T) {
	t.Parallel()
	l, h := newLedger(plain), new(holdings)
	for _, unparked := range []bool{false, true} {
		j := job{of: plain, id: l.issue(), fate: unwanted, born: now()}
		l.published(j.id, uint64(j.id))
		l.called(call{ID: j.id, N: 1, Start: j.born, Result: failed})
		l.cancelled(j.id, j.born, true)
		l.jobs[j.id].cancelEnded = j.born + 1
		l.called(call{ID: j.id, N: 2, Start: j.born + 2, Result: handled, Unparked: unparked})
		h.stored = append(h.stored, storedJob{j, uint64(j.id)})
	}
	assert.Equal(t, map[breach][]int{notCancelled: {2}}, newAudit(l, h, nil).breaches)
}

func TestAuditLetsAFinishedJobRepeatOutOfOrder(t *testing.T) {
	t.Parallel()
	a := auditOf(ordered, nil, []fate{succeeds, succeeds, succeeds}, nil,
		call{ID: 1, N: 1, Start: ms(5), End: ms(10), Result: handled},
		call{ID: 2, N: 1, Start: ms(10), End: ms(30), Result: handled},
		call{ID: 3, N: 1, Start: ms(29), Result: handled},
		call{ID: 1, N: 2, Start: ms(40), Result: handled},
		call{ID: 1, N: 1, Start: ms(0), End: ms(5000), Result: handled})
	assert.Equal(t, map[breach][]int{outOfOrder: {2, 3}}, a.breaches)
	assert.Equal(t, 1, a.repeatsOutOfOrder)
}

func TestAuditCountsDuplicatesAndEarlyRetries(t *testing.T) {
	t.Parallel()
	calls := []call{
		{ID: 1, N: 2, Start: ms(1000), End: ms(1000), Result: handled, Unparked: true},
		{ID: 1, N: 1, Result: failed, Delay: time.Second},
		{ID: 1, N: 1, Start: ms(500), End: ms(500), Result: failed, Delay: time.Second},
		{ID: 2, N: 1, Result: snoozed, Delay: time.Second},
		{ID: 2, N: 1, Start: ms(999), End: ms(999), Result: handled},
		{ID: 2, N: 2, Start: ms(3000), End: ms(3000), Result: handled},
		{ID: 3, N: 1, Result: refused},
		{ID: 3, N: 2, Start: ms(1), End: ms(1), Result: refused},
		{ID: 3, N: 1, Start: ms(2), End: ms(2), Result: refused, Replays: 1},
	}
	assert.Equal(t, verdict{
		of: plain, acked: 3, handled: 2, deadLettered: 1, breaches: map[breach][]int{},
		retries: 2, unparked: 1, duplicates: []call{calls[2], calls[5], calls[7]}, early: calls[4:5],
	}, auditOf(plain, nil, []fate{parked, snoozes, rejected}, map[int][]uint64{3: {3}}, calls...).verdict)
}
