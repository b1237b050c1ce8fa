package sched

import (
	"maps"
	"slices"
	"time"
	"unique"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
)

const (
	modelCooldown = 300 * time.Millisecond
	// modelLease is long, since the model lets any time pass between a sync and its answer.
	modelLease = time.Hour
)

// message is what the server and the handlers know of a message.
type message struct {
	key string
	id  ID
	// unacked says that the consumer still has it, and astray that no worker holds a delivery of it.
	unacked, astray bool
	// cancelled says that an operator has been told that it will not run.
	finished, cancelled bool
	notBefore           clock.Instant
	// parked says that it waits in the retry stream, as a schedule.
	parked bool
}

// held is a job as a worker's driver sees it.
type held struct {
	*message
	// from is the shelf that it was read from, or zero for a delivery.
	from Ref
	due  clock.Instant
}

type call struct {
	job Job[*held]
	// batch is nil unless the call is for one. It has job too.
	batch   []Job[*held]
	verdict limit.Verdict
	offSlot bool
}

// modelWorker is a scheduler with what its driver is doing.
type modelWorker struct {
	*Scheduler[*held]
	name     string
	shelf    int
	calls    []*call
	storeOps []StoreOp[*held]
}

// keyHistory is what the limits of one key, in one worker or in all, are judged by.
type keyHistory struct {
	starts  []clock.Instant
	breaker limit.Breaker
}

// world is a consumer, a retry stream and workers. It checks each start against the limits and the order.
type world struct {
	t       *rapid.T
	cfg     Config
	now     clock.Instant
	workers []*modelWorker

	messages   []*message
	next       int // The first that has never been delivered.
	deliveries uint64
	shelves    map[Ref]clock.Instant // The due time of each message there.
	shared     map[string]*limit.Shared
	histories  map[string]*keyHistory
	paused     map[string]bool
	// healthy ends all failures.
	healthy bool
}

func newWorld(t *rapid.T, keys Keys) *world {
	keys.Distinct, keys.Burst = rapid.IntRange(0, 4).Draw(t, "distinct") > 0, rapid.IntRange(1, 2).Draw(t, "burst")
	keys.Interval = rapid.SampledFrom([]time.Duration{0, 0, 30 * time.Millisecond, time.Second}).Draw(t, "interval")
	keys.Failures = rapid.IntRange(0, 2).Draw(t, "failures")
	if !keys.Ordered {
		keys.Concurrency = rapid.IntRange(0, 3).Draw(t, "concurrency")
	}
	if rapid.Bool().Draw(t, "batches") {
		keys.Batch = Batching{Size: rapid.IntRange(1, 5).Draw(t, "size"), Wait: rapid.SampledFrom([]time.Duration{shortWait / 2, 3 * longWait}).Draw(t, "wait")}
	} else if !keys.Any() && !keys.Ordered {
		keys.Concurrency = 1
	}
	w := &world{
		t: t, now: 1, cfg: Config{Slots: rapid.IntRange(1, 4).Draw(t, "slots"), Keys: keys},
		shelves: map[Ref]clock.Instant{}, shared: map[string]*limit.Shared{}, histories: map[string]*keyHistory{},
	}
	if w.workers = append(w.workers, w.newWorker("one", 1)); keys.Shared {
		w.workers = append(w.workers, w.newWorker("two", 2), w.newWorker("three", 3))
	}
	return w
}

func (w *world) control() Control {
	return Control{CanStore: true, MaxAckPending: 16, Lease: time.Minute}
}

func (w *world) newWorker(name string, shelf int) *modelWorker {
	s := &modelWorker{Scheduler: New[*held](w.cfg, w.control(), w.now), name: name, shelf: shelf}
	s.ActiveUntil(clock.Never)
	s.PauseKeys(w.paused, w.now)
	return s
}

func (w *world) chance(label string, oneIn int) bool {
	return !w.healthy && rapid.IntRange(1, oneIn).Draw(w.t, label) == oneIn
}

func (w *world) anyWorker() *modelWorker { return rapid.SampledFrom(w.workers).Draw(w.t, "worker") }

func (w *world) limitKey(m *message) string {
	if !w.cfg.Keys.Distinct {
		return ""
	}
	return m.key
}

func (w *world) history(m *message) *keyHistory {
	key := w.limitKey(m)
	if w.histories[key] == nil {
		w.histories[key] = new(keyHistory)
	}
	return w.histories[key]
}

func (w *world) publish() {
	for _, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a", "b", "c"}), 1, 6).Draw(w.t, "keys") {
		m := &message{key: key, id: ID{Sequence: uint64(len(w.messages) + 1)}}
		if w.chance("it is delayed", 6) {
			m.notBefore = w.now.Add(rapid.SampledFrom([]time.Duration{shortWait, longWait, 3 * parkAgain}).Draw(w.t, "by"))
		}
		w.messages = append(w.messages, m)
	}
}

// deliver sends the next message, or one that has gone astray if its lease has ended. s is nil if it reaches nobody.
func (w *world) deliver(s *modelWorker, leaseEnded bool) bool {
	i := slices.IndexFunc(w.messages, func(m *message) bool { return m.unacked && m.astray && leaseEnded || m.parked && m.notBefore <= w.now })
	if i < 0 {
		if i = w.next; i == len(w.messages) {
			return false
		}
		w.next++
	}
	m := w.messages[i]
	redelivered := m.unacked
	w.deliveries++
	if m.unacked, m.astray, m.parked = true, s == nil, false; s != nil {
		s.Arrived(&held{message: m, due: m.notBefore}, Arrival{
			Size: 1, RenewBy: clock.Never, Due: m.notBefore, Key: m.key, ID: m.id, ConsumerSeq: w.deliveries, Redelivered: redelivered,
		}, w.now)
	}
	return true
}

// count reads the consumer's info for an ordered worker.
func (w *world) count(s *modelWorker) {
	if !s.OutOfStep() {
		return
	}
	w.now++
	unacked := slices.DeleteFunc(slices.Clone(w.messages), func(m *message) bool { return !m.unacked })
	held := len(slices.Collect(s.Unacked()))
	s.Counted(Count{Held: held, Missing: len(unacked) - held, LastDelivery: w.deliveries, Asked: w.now}, w.now)
}

func (w *world) start(s *modelWorker) bool {
	s.ControlRead(w.control(), w.now)
	could := s.CanStart(w.now)
	j, started := s.Start(w.now)
	if require.Equal(w.t, could, started); !started {
		return false
	}
	w.checkStart(s, j)
	batch := s.Batch(nil)
	if w.checkBatch(batch); j.Duplicate {
		require.True(w.t, j.Msg.finished, "a message is skipped")
		w.release(j.Msg)
		s.Finished(j, w.now)
		for _, follower := range batch[min(len(batch), 1):] {
			s.NotCalled(follower, false, w.now)
		}
	} else {
		s.calls = append(s.calls, &call{job: j, batch: batch})
	}
	return true
}

// returnFrom has a handler return. Its job leaves the slot, and is settled later.
func (w *world) returnFrom(s *modelWorker, c *call) {
	c.offSlot, c.verdict = true, limit.Verdict{Result: limit.Succeeded, Cooldown: modelCooldown}
	if w.chance("fails", 2) {
		c.verdict.Result = rapid.SampledFrom([]limit.Result{limit.Failed, limit.Failed, limit.Snoozed, limit.Inconclusive}).Draw(w.t, "result")
	}
	changed := s.Called(c.job, &c.verdict, w.now)
	if k := &w.cfg.Keys; k.Failures > 0 && !k.Shared {
		require.Equal(w.t, w.history(c.job.Msg.message).breaker.Record(&k.Rules, &c.verdict, w.now), changed)
	}
	if c.batch == nil {
		s.LeftSlot(c.job, w.now)
	} else {
		w.settle(s, c)
	}
}

func (w *world) settle(s *modelWorker, c *call) {
	s.calls = slices.DeleteFunc(s.calls, func(other *call) bool { return other == c })
	done := c.verdict.Result == limit.Succeeded || c.verdict.Result == limit.Inconclusive
	if c.batch == nil {
		w.settleJob(s, c.job, done)
		return
	}
	split := len(c.batch) > 1 && w.chance("it panics", 4)
	if split {
		s.Split(c.batch)
	}
	again := split
	for _, j := range c.batch {
		if again {
			s.NotCalled(j, false, w.now)
			continue
		}
		succeeds := done && !w.chance("this one fails", 5)
		w.settleJob(s, j, succeeds)
		again = w.cfg.Keys.Ordered && !succeeds
	}
}

func (w *world) settleJob(s *modelWorker, j Job[*held], done bool) {
	m := j.Msg
	if done {
		if m.finished = true; w.chance("the ack is lost", 8) {
			m.astray = m.astray || m.from == Ref{}
			s.Unfinished(j, w.now)
			return
		}
		w.release(m)
		s.Finished(j, w.now)
		return
	}
	due := w.now.Add(rapid.SampledFrom([]time.Duration{0, 50 * time.Millisecond, 2 * time.Second}).Draw(w.t, "delay"))
	if ref, stored, maybe := w.write(s, m, due); stored {
		s.Shelved(j, ref, due, w.now)
	} else {
		s.Keep(j, &held{m.message, m.from, due}, maybe, due, w.now)
	}
}

func (w *world) release(m *held) {
	if m.from != (Ref{}) {
		delete(w.shelves, m.from)
	} else {
		m.unacked = false
	}
}

// write puts a message on a shelf, and acks its delivery. One that fails may have been stored.
func (w *world) write(s *modelWorker, m *held, due clock.Instant) (ref Ref, stored bool, maybe Ref) {
	if ref = m.from; ref == (Ref{}) {
		ref = Ref{Queue: unique.Make(Queue{Shelf: s.shelf, Key: m.key}), ID: m.id}
	}
	if !w.chance("the write fails", 5) {
		if w.shelves[ref] = max(due, w.shelves[ref]); m.from == (Ref{}) {
			m.unacked = false
		}
		return ref, true, maybe
	}
	if m.from == (Ref{}) && w.chance("without an answer", 2) {
		if maybe = ref; w.chance("but it is stored", 2) {
			w.shelves[ref] = max(due, w.shelves[ref])
		}
	}
	return ref, false, maybe
}

func (w *world) beginStoreOps(s *modelWorker) {
	for c, found := s.NextStoreOp(w.now); found; c, found = s.NextStoreOp(w.now) {
		s.storeOps = append(s.storeOps, c)
	}
}

func (w *world) endStoreOp(s *modelWorker, i int) {
	c := s.storeOps[i]
	s.storeOps = slices.Delete(s.storeOps, i, i+1)
	switch s.StoreOpEnded(c.Kind); c.Kind {
	case Write:
		if ref, stored, maybe := w.write(s, c.Job.Msg, c.Job.Msg.due); stored {
			s.Shelved(c.Job, ref, c.Job.Msg.due, w.now)
		} else {
			s.NotShelved(c.Job, maybe, w.now)
		}
	case Read:
		switch due, found := w.shelves[c.Ref]; {
		case w.chance("the read fails", 8):
			s.Shelved(c.Job, c.Ref, w.now.Add(time.Millisecond), w.now)
		case !found:
			s.Missing(c.Job, w.now)
		case due > w.now:
			s.Shelved(c.Job, c.Ref, due, w.now)
		default:
			s.ReadBack(c.Job, &held{w.messages[c.Ref.Sequence-1], c.Ref, due}, 1, w.now)
		}
	case Park:
		if m := c.Job.Msg; w.chance("the park fails", 3) {
			s.NotParked(c.Job, w.now)
		} else {
			require.False(w.t, w.cfg.Keys.Ordered, "an ordered message is parked")
			m.parked, m.unacked = true, false
			s.Finished(c.Job, w.now)
		}
	case SyncLimits:
		w.sync(s, c.Sync)
	}
}

func (w *world) sync(s *modelWorker, sync *Sync) {
	if w.chance("the sync fails", 8) {
		s.NotSynced(sync, w.now)
		return
	}
	if w.shared[sync.Key] == nil {
		w.shared[sync.Key] = new(limit.Shared)
	}
	grant := w.shared[sync.Key].Apply(&w.cfg.Keys.Rules, s.name, &sync.Request, modelLease, w.now)
	w.history(&message{key: sync.Key}).breaker = grant.Breaker
	s.Synced(sync, &grant, w.now)
}

// crash replaces the one worker with another, which adopts its shelf.
func (w *world) crash() {
	s := w.newWorker("next", 1)
	w.workers[0], w.histories = s, map[string]*keyHistory{}
	for _, m := range w.messages {
		m.astray = true
	}
	for _, ref := range slices.SortedFunc(maps.Keys(w.shelves), func(a, b Ref) int { return int(a.Sequence) - int(b.Sequence) }) {
		s.Adopt(ref, w.now)
	}
}

func (w *world) tick(s *modelWorker) {
	var p Plan[*held]
	s.Tick(w.now, &p)
	require.Empty(w.t, p.Lapsed)
	for _, j := range slices.Concat(p.Store, p.Nak) { // At a stop, or for a prefetch that has proved too large.
		require.True(w.t, !w.cfg.Keys.Ordered || s.phase == stopped, "an ordered message is handed back")
		j.Msg.astray = true
		s.Unfinished(j, w.now)
	}
}
