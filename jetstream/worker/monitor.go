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
	// The monitor wakes every tick. It reads the consumer's info then if the worker is held back
	// or in trouble, every busyRead if it has settled something, and every idleRead otherwise.
	tick, busyRead, idleRead = 500 * time.Millisecond, 2 * time.Second, 5 * time.Second
	// streamsRead is the time between two reads of the source's and the dead letters' streams.
	streamsRead = 10 * time.Second
	// stallTime is how long MaxAckPending must stay full to count as a stall.
	stallTime = time.Second
)

// monitor keeps the worker's view of its consumer recent, and reports what goes wrong with it.
type monitor struct {
	*run
	// changed wakes it when the info has been read.
	changed chan struct{}
	turn    turn

	// The monitor's goroutine owns the rest.
	checked *jetstream.ConsumerInfo // The info whose settings were last checked.
	// filters are those of which no removal is left to report.
	filters     []string
	fullSince   *reading
	streamsAt   time.Time
	maxAge      time.Duration // The source's, as last checked.
	replicas    string        // The detail of the last problem of that kind.
	acksChecked bool
}

func newMonitor(r *run) *monitor {
	info := r.consumer.CachedInfo()
	m := &monitor{run: r, changed: make(chan struct{}, 1), turn: turn{id: reprise.NewID()}, checked: info, filters: filtersOf(&info.Config)}
	if stream := r.stream.last.Load(); stream != nil {
		m.maxAge = stream.Config.MaxAge
	}
	return m
}

// infoRead passes the controls on at once, and leaves the rest to the monitor's goroutine.
func (m *monitor) infoRead(read *reading) {
	var control sched.Control
	if read.err == nil {
		m.serverClock.Observe(read.info.Timestamp, m.clock.Time(read.asked), m.clock.Time(read.answered))
		control = m.control(read.info)
		if err := refuse(m.settingsProblems(&read.info.Config, nil)); err != nil {
			m.stop(err) // Before those who wait for this read go on, and take another message.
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
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		read := m.source.info.good.Load()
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
				m.source.info.request()
			}
			if m.engine.Online() {
				m.takeTurn(ctx, read.info)
				m.checkStreams(ctx)
				m.checkAcks(ctx)
			}
		}
	}
}

func (m *monitor) readInterval(read *reading) time.Duration {
	info := read.info
	switch {
	case info.Paused, isFull(info), m.source.info.last.Load().err != nil:
		return 0
	case info.Config.PriorityPolicy != jetstream.PriorityNone:
		return tick
	case m.dispatch.lastSettled().Add(time.Second) > read.asked:
		return busyRead
	}
	return idleRead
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

// checkStall reports a MaxAckPending that stays full, with no new message delivered, though a slot is free.
func (m *monitor) checkStall(read *reading) {
	info, since := read.info, m.fullSince
	switch {
	case !isFull(info) || info.Paused:
		m.fullSince = nil
	case since == nil || since.info.Delivered.Stream != info.Delivered.Stream:
		m.fullSince = read
	case read.asked.Sub(since.answered) >= stallTime:
		if held := m.dispatch.held(); held < info.NumAckPending && held/max(m.batching.Size, 1) < m.cfg.Concurrency {
			m.problems.report(stallProblem(info))
		}
	}
}

// checkStreams reads the source's stream, and reports each change for the worse in its MaxAge or in the replicas.
func (m *monitor) checkStreams(ctx context.Context) {
	if time.Since(m.streamsAt) < streamsRead {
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
	subject, stream := m.source.firstAckSubject.Load(), m.stream.last.Load()
	inDomain := m.js.Conn().ServerInfo().Domain != "" || stream != nil && stream.Domain != ""
	if m.acksChecked || subject == nil || !inDomain {
		return
	}
	m.acksChecked = true
	ctx, cancel := context.WithTimeout(ctx, tick)
	defer cancel()
	var consumers int
	// A consumer confirms an ack of an unknown kind, and does nothing else.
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
