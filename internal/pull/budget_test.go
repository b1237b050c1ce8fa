package pull

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const mib = 1 << 20

func TestIdlePullsLeaveRoomForBriefOnes(t *testing.T) {
	var b Budget
	for range 10_000 {
		require.Positive(t, b.NewClaim(nil).takeLasting(pullBytes))
	}
	assert.LessOrEqual(t, b.used, lastingBytes)
	assert.GreaterOrEqual(t, b.NewClaim(nil).takeBrief(mib, pullBytes), (budgetBytes-lastingBytes)/2)
}

func TestBriefPullsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b Budget
		var woken []string
		claim := func(name string) *Claim { return b.NewClaim(func() { woken = append(woken, name) }) }
		huge, large, small := claim("huge"), claim("large"), claim("small")
		require.Equal(t, 2*budgetBytes, huge.takeBrief(2*budgetBytes, 2*budgetBytes), "any one message passes")
		require.Zero(t, large.takeBrief(budgetBytes, budgetBytes))
		huge.Hold(mib)
		require.Zero(t, small.takeBrief(1, 1), "it would fit, but is not the first")
		huge.Hold(0)
		synctest.Wait()
		require.Equal(t, []string{"large"}, woken)
		require.Equal(t, budgetBytes, large.takeBrief(budgetBytes, budgetBytes))
		large.Hold(0)
		synctest.Wait()
		require.Equal(t, []string{"large", "small"}, woken)
		small.Hold(0) // It has no use for its turn.
		assert.Zero(t, b.used)
	})
}

// bytesOwed returns the most that the server could send for what it has been asked.
func (s *modelServer) bytesOwed() (bytes int) {
	pulls := slices.Clone(s.inbound)
	for _, p := range s.pulls {
		pulls = append(pulls, p.Request)
	}
	for _, r := range pulls {
		bytes += atMost(r.Batch*mib, r.MaxBytes)
	}
	for _, f := range s.outbound {
		bytes += f.size
	}
	return bytes
}

// overtake moves the statuses that a cluster sends at once before the deliveries that it replicates first.
func (s *modelServer) overtake() {
	slices.SortStableFunc(s.outbound, func(a, b frame) int {
		rank := func(f frame) int {
			if m := parseStatus(f.status).meaning(); m == completed || m == outOfBytes {
				return 0
			}
			return 1
		}
		return rank(a) - rank(b)
	})
}

func TestPullsOfOneConnectionStayWithinItsBudget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		budget, all := new(Budget), make([]*world, oneOf(t, "consumers", 1, 3, 60))
		for i := range all {
			w := &world{t: t, now: began, limit: oneOf(t, "limit", 1, 10, 200)}
			w.cfg = Config{Mode: oneOf(t, "mode", Continuous, Once), Until: began.Add(time.Hour), Claim: budget.NewClaim(func() {})}
			w.cfg.MaxBytes = oneOf(t, "max bytes", 0, 0, 1<<30)
			w.machine.Start(&w.cfg, began)
			w.machine.SetLimit(w.limit)
			w.pump()
			w.server.stored = slices.Repeat([]int{oneOf(t, "size", 100, 1<<16, 900_000, mib)}, oneOf(t, "stored", 0, 7, 90))
			all[i] = w
		}
		replicated, order := rapid.Bool().Draw(t, "replicated"), rapid.Permutation(all).Draw(t, "order")
		unfinished := func(w *world) bool { return len(w.server.stored)+len(w.server.outbound) > 0 && !w.machine.Finished() }
		for rounds := 0; slices.ContainsFunc(all, unfinished); rounds++ {
			require.Less(t, rounds, 2000, "a consumer is held up")
			owed := 0
			for _, w := range order {
				for len(w.server.inbound) > 0 {
					w.server.read(w.now)
				}
				for w.server.deliver() {
				}
				if w.now = w.now.Add(time.Millisecond); replicated {
					w.server.overtake()
				}
				w.server.sweep(w.now)
				owed += w.server.bytesOwed()
			}
			require.LessOrEqual(t, owed, budgetBytes+mib)
			for _, w := range order {
				for n := 0; n < 12 && len(w.server.outbound) > 0; n++ {
					w.receive()
					w.check()
				}
				for w.pump(); len(w.buffer) > 0 && w.cfg.Mode == Continuous; {
					w.take()
				}
			}
		}
	})
}

func TestPullsThatAreUsedUpExactlyAreKnownToHaveEnded(t *testing.T) {
	m, first := pulling(t, Config{}, 100)
	m.SetLimit(300)
	var second Request
	require.True(t, m.Next(began, &second))
	m.Arrived(first.MaxBytes, "", began)
	require.Equal(t, 299, m.Requested())
	m.Arrived(second.MaxBytes, "", began)
	assert.Zero(t, m.Requested(), "the server sends no status")
}

func TestAPinDoesNotCountAgainstAPull(t *testing.T) {
	for _, own := range [][]string{nil, {"A: b"}} {
		m, r := pulling(t, Config{Priority: Priority{Group: "g"}}, 100)
		header, stored := "NATS/1.0\r\n", 0
		for _, field := range own {
			header += field + "\r\n"
			stored = len(header) + 2
		}
		header += "Nats-Pin-Id: abc\r\n\r\n"
		m.Arrived(10+len(header), header, began)
		assert.Equal(t, r.MaxBytes-10-stored, m.Reserved())
	}
}

func TestNoPullOfASnapshotHasAByteLimit(t *testing.T) {
	var m Machine
	m.Start(&Config{MaxBytes: 1000, Limits: Limits{Inactive: 3 * time.Second}, Claim: new(Budget).NewClaim(nil)}, began)
	m.SetLimit(4)
	var got []Request
	pullAndGet := func(largestSeen int) {
		var r Request
		m.SetSnapshot(true, largestSeen)
		require.True(t, m.Next(began, &r))
		got = append(got, Request{Batch: r.Batch, MaxBytes: r.MaxBytes})
		for range r.Batch {
			m.Arrived(100, "", began)
		}
	}
	pullAndGet(0)
	pullAndGet(100)
	require.False(t, m.WantsPull())
	require.False(t, m.KeepAlive(began.Add(time.Second), new(Request)))
	pullAndGet(100)
	assert.Equal(t, []Request{{Batch: 1}, {Batch: 3}, {Batch: 1}}, got)
}

// A server looks at a pull's expiry after it has loaded the message, which can take long.
func TestBriefPullLastsUntilASlowServerHasLoadedTheMessage(t *testing.T) {
	for _, load := range []time.Duration{26 * time.Millisecond, 100 * time.Millisecond, 3 * time.Second} {
		for _, cfg := range []Config{{}, {Mode: Once}, {Mode: Once, NoWait: true}} {
			var m Machine
			cfg.Claim, cfg.Until = new(Budget).NewClaim(nil), began.Add(time.Hour)
			m.Start(&cfg, began)
			m.SetLimit(100)
			var r Request
			for pulls, now := 1, began; ; pulls++ {
				require.LessOrEqual(t, pulls, 4, "%v, %+v", load, cfg)
				require.True(t, m.Next(now, &r), "%v, %+v", load, cfg)
				now = now.Add(load)
				require.Zero(t, m.Tick(now))
				if r.Expiry <= load {
					m.Status(r.ID, "", countedBlock("408 Request Timeout", r.Batch, r.MaxBytes), now)
					continue
				}
				if r.MaxBytes >= pullBytes*3/4 {
					break
				}
				m.Status(r.ID, "", countedBlock("409 Message Size Exceeds MaxBytes", r.Batch, r.MaxBytes), now)
			}
		}
	}
}

func TestBriefPullThatLostItsMessageToAnotherClientStaysBrief(t *testing.T) {
	m, r := pulling(t, Config{}, 100)
	for now := began; now < began.Add(time.Minute); {
		now = now.Add(time.Second)
		m.Status(r.ID, "", countedBlock("409 Message Size Exceeds MaxBytes", r.Batch, r.MaxBytes), now)
		require.True(t, m.Next(now, &r))
		require.Equal(t, briefExpiry, r.Expiry)
		now = now.Add(r.Expiry)
		m.Status(r.ID, "", countedBlock("408 Request Timeout", r.Batch, r.MaxBytes), now)
		require.True(t, m.Next(now, &r))
	}
}
