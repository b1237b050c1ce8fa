package worker

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
	"github.com/reprise-go/reprise/msg"
)

const (
	// The monitor wakes every monitorTick. It reads the consumer's info that often while the consumer is
	// paused, full, unreachable or has priority groups. Otherwise it reads every busyReadEvery if the
	// worker has settled a message lately, and every idleReadEvery if not.
	monitorTick, busyReadEvery, idleReadEvery = 500 * time.Millisecond, 2 * time.Second, 5 * time.Second
	// readStreamsEvery is the time between two reads of the infos of the source and dead-letter streams.
	readStreamsEvery = 10 * time.Second
	// stallTime is how long MaxAckPending must stay full to count as a stall.
	stallTime = time.Second
)

// monitor keeps the worker's view of its consumer recent, and reports what goes wrong with it.
type monitor struct {
	*run
	// changed wakes the monitor when the info has been read.
	changed chan struct{}
	turn    retryTurn

	// The monitor's goroutine owns the rest.
	checked *jetstream.ConsumerInfo // The info whose settings were last checked.
	// filters are the consumer's filters as of the last report of a removal, or the last check that found none.
	filters     []string
	fullSince   *infoRead
	streamsAt   time.Time
	maxAge      time.Duration // The source stream's, as last checked.
	replicas    string        // The Detail of the last ProblemReplicas.
	acksChecked bool
}

func newMonitor(r *run) *monitor {
	info := r.consumer.CachedInfo()
	m := &monitor{run: r, changed: make(chan struct{}, 1), turn: retryTurn{id: reprise.NewID()}, checked: info, filters: filtersOf(&info.Config)}
	if stream := r.stream.last.Load(); stream != nil {
		m.maxAge = stream.Config.MaxAge
	}
	return m
}

// onInfoRead passes the controls to the dispatcher at once, and leaves the other checks to
// the monitor's goroutine.
func (m *monitor) onInfoRead(read *infoRead) {
	var control sched.Control
	if read.err == nil {
		m.serverClock.Observe(read.info.Timestamp, m.clock.Time(read.asked), m.clock.Time(read.answered))
		control = m.control(read.info)
		if err := errorIfUnsafe(m.settingsProblems(&read.info.Config, nil)); err != nil {
			m.stop(err) // Stop now, before those who wait for this read can take another message.
		}
	}
	m.dispatch.controlRead(read, control)
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

func (m *monitor) watch(ctx context.Context) {
	defer m.engine.EnterLoop()()
	ticker := time.NewTicker(monitorTick)
	defer ticker.Stop()
	for {
		read := m.consumerFeed.info.good.Load()
		m.checkSettings(read.info)
		if ctx.Err() != nil {
			return
		}
		m.checkStall(read)
		if err := m.pullTrouble(); err != nil && ctx.Err() == nil && m.engine.Online() { // The connection reports its own outage.
			m.problems.report(unreachableProblem("the consumer does not answer", err))
		}
		select {
		case <-m.changed:
		case <-ctx.Done():
		case <-ticker.C:
			if m.clock.Now().Sub(read.answered) >= m.readInterval(read) {
				m.consumerFeed.info.request()
			}
			if m.engine.Online() {
				m.takeTurn(ctx, read.info)
				m.checkStreams(ctx)
				m.checkAcks(ctx)
			}
		}
	}
}

func (m *monitor) readInterval(read *infoRead) time.Duration {
	info := read.info
	switch {
	case info.Paused, isFull(info), m.consumerFeed.info.last.Load().err != nil:
		return 0
	case info.Config.PriorityPolicy != jetstream.PriorityNone:
		return monitorTick
	case m.dispatch.lastSettled().Add(time.Second) > read.asked:
		return busyReadEvery
	}
	return idleReadEvery
}

// checkSettings repeats the check of the start when the consumer's config has changed.
func (m *monitor) checkSettings(info *jetstream.ConsumerInfo) {
	if removed := removedFilters(m.filters, filtersOf(&info.Config)); len(removed) == 0 || m.problems.report(filtersProblem(removed)) {
		m.filters = filtersOf(&info.Config)
	}
	old := m.checked
	if m.checked = info; peers(old) != peers(info) {
		m.streamsAt = time.Time{} // The stream has probably been scaled.
	}
	if reflect.DeepEqual(&old.Config, &info.Config) {
		return
	}
	known := m.settingsProblems(&old.Config, nil)
	for _, p := range m.settingsProblems(&info.Config, nil) {
		if !slices.Contains(known, p) {
			m.problems.report(p)
		}
	}
}

func peers(info *jetstream.ConsumerInfo) int {
	if info.Cluster == nil {
		return 0
	}
	return len(info.Cluster.Replicas)
}

// checkStall reports a consumer whose MaxAckPending stays full, so that no new message is delivered,
// although the worker has a free slot.
func (m *monitor) checkStall(read *infoRead) {
	info, since := read.info, m.fullSince
	switch {
	case !isFull(info) || info.Paused:
		m.fullSince = nil
	case since == nil || since.info.Delivered.Stream != info.Delivered.Stream:
		m.fullSince = read
	case read.asked.Sub(since.answered) >= stallTime:
		if held := m.dispatch.inHand(); held < info.NumAckPending && held/max(m.batching.Size, 1) < m.cfg.Concurrency {
			m.problems.report(stallProblem(info))
		}
	}
}

// checkStreams reads the source stream's info, and reports new problems with its MaxAge or with the replicas.
func (m *monitor) checkStreams(ctx context.Context) {
	if time.Since(m.streamsAt) < readStreamsEvery {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	source, err := m.stream.read(ctx)
	if err != nil {
		return
	}
	m.streamsAt = time.Now()
	if source != nil && source.Config.MaxAge != m.maxAge {
		m.maxAge = source.Config.MaxAge
		for _, cfg := range m.configs() {
			if p, found := maxAgeProblem(source, cfg); found {
				m.problems.report(p)
			}
		}
	}
	p, found := replicasProblem(ctx, m.js, source, m.store.Load(), &m.cfg)
	if p.Detail != m.replicas && (!found || m.problems.report(p)) {
		m.replicas = p.Detail
	}
}

// checkAcks finds out, once, whether a consumer of the same name in another domain gets the acks too.
func (m *monitor) checkAcks(ctx context.Context) {
	subject, stream := m.consumerFeed.firstAckSubject.Load(), m.stream.last.Load()
	inDomain := m.js.Conn().ServerInfo().Domain != "" || stream != nil && stream.Domain != ""
	if m.acksChecked || subject == nil || !inDomain {
		return
	}
	m.acksChecked = true
	ctx, cancel := context.WithTimeout(ctx, monitorTick)
	defer cancel()
	var consumers int
	// A consumer confirms an ack of an unknown kind without acting on it, so this counts
	// the consumers that listen.
	for _, err := range m.js.Conn().RequestMany(ctx, &msg.Msg{Subject: *subject, Data: []byte("?")}, &reprise.RequestManyOptions{MaxReplies: 2}) {
		if err == nil {
			consumers++
		}
	}
	if consumers > 1 {
		m.problems.report(Problem{
			Kind:   ProblemSharedAcks,
			Detail: "another JetStream domain has a stream and a consumer of the same names, and each applies the other's acks to its own messages",
			Cure:   "rename one of them, or turn on the servers' feature flag js_ack_fc_v2, or keep $JS.ACK.> from crossing the leaf node",
		})
	}
}
