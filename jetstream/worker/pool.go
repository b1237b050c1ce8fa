package worker

import (
	"context"
	"sync"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/queue"
	"github.com/reprise-go/reprise/jetstream"
)

// slot is the state of one handler goroutine. Its context serves one job after
// another, until a lost lease ends it.
type slot struct {
	job    job
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// pool passes jobs from feeders to slots, in order of arrival. Slots are started as
// they are needed, and then last until the pool is closed and empty.
type pool struct {
	size  int
	base  context.Context // The parent of the slots' contexts.
	serve func(*slot)     // Calls next until it reports false.
	done  chan struct{}   // Closed when the pool is, and the last slot has ended.

	mu      sync.Mutex
	wakeUp  sync.Cond
	queue   queue.Queue[job]
	slots   []*slot
	hungry  []*feeder
	busy    int
	asleep  int
	ended   int
	waking  bool // A slot is on its way to the queue, and wakes the next if need be.
	closed  bool
	handled tally
}

// tally is the work that was done since the prefetch was last adjusted.
type tally struct {
	count int
	time  time.Duration
}

func newPool(base context.Context, size int, serve func(*slot)) *pool {
	p := &pool{size: size, base: base, serve: serve, done: make(chan struct{})}
	p.wakeUp.L = &p.mu
	return p
}

// put queues a batch, of which the messages beyond the first free are spare.
func (p *pool) put(from *feeder, batch []*jetstream.Msg, free int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, m := range batch {
		p.queue.Push(job{msg: m, from: from, spare: i >= free})
	}
	p.wake()
}

// wake gets one more slot to the queue. Each wakes the next, so that fast handlers,
// which empty the queue first, do not pay for waking all.
func (p *pool) wake() {
	switch {
	case p.waking || p.queue.Len() == 0:
	case p.asleep > 0:
		p.waking = true
		p.wakeUp.Signal()
	case len(p.slots) < p.size:
		p.waking = true
		s := new(slot)
		p.slots = append(p.slots, s)
		go p.serve(s)
	}
}

// next ends the slot's job, whose handler took so long, and waits for another.
func (p *pool) next(s *slot, took time.Duration) (job, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.job.msg == nil {
		p.waking = false
	} else {
		s.job = job{}
		p.busy--
		p.handled.count++
		p.handled.time += took
	}
	for p.queue.Len() == 0 {
		if p.closed {
			p.ended++
			p.checkDone()
			return job{}, false
		}
		p.offer()
		p.asleep++
		p.wakeUp.Wait()
		p.asleep--
		p.waking = false
	}
	if s.ctx == nil || s.ctx.Err() != nil {
		s.ctx, s.cancel = context.WithCancelCause(p.base)
	}
	s.job = p.queue.Pop()
	p.busy++
	p.wake()
	p.offer()
	return s.job, true
}

// offer tells every hungry feeder of the free slots, not just one: that is what
// keeps healthy messages and due retries from starving each other.
func (p *pool) offer() {
	if p.queue.Len() > 0 || p.busy == p.size {
		return
	}
	for _, f := range p.hungry {
		f.offers <- p.size - p.busy
	}
	p.hungry = p.hungry[:0]
}

// awaitRoom returns the count of free slots once there are any, unless ctx or the receiver ends.
func (p *pool) awaitRoom(ctx context.Context, f *feeder) (int, error) {
	p.mu.Lock()
	p.hungry = append(p.hungry, f)
	p.offer()
	p.mu.Unlock()
	select {
	case free := <-f.offers:
		return free, nil
	case <-f.receiver.Done():
		return 0, f.receiver.Err()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (p *pool) takeTally() (t tally) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t, p.handled = p.handled, t
	return t
}

// held appends the messages that are at work or queued.
func (p *pool) held(to []*jetstream.Msg) []*jetstream.Msg {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.eachJob(func(j *job, _ *slot) {
		if !j.lost {
			to = append(to, j.msg)
		}
	})
	return to
}

// revoke ends the work on a message whose lease is lost.
func (p *pool) revoke(m *jetstream.Msg) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.eachJob(func(j *job, s *slot) {
		if j.msg != m {
			return
		}
		if j.lost = true; s != nil {
			s.cancel(ack.ErrLeaseLost)
		}
	})
}

// eachJob passes a nil slot with the jobs that are queued.
func (p *pool) eachJob(visit func(*job, *slot)) {
	for _, s := range p.slots {
		if s.job.msg != nil {
			visit(&s.job, s)
		}
	}
	for i := range p.queue.Len() {
		visit(p.queue.At(i), nil)
	}
}

// handBack hands back the chosen ones of the queued jobs, where it can.
func (p *pool) handBack(chosen func(job) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for range p.queue.Len() {
		if j := p.queue.Pop(); !chosen(j) || !j.handBack() {
			p.queue.Push(j)
		}
	}
	p.offer()
}

// close lets the slots end when the queue is empty. No put may follow.
func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.wakeUp.Broadcast()
	p.checkDone()
}

func (p *pool) checkDone() {
	if p.ended == len(p.slots) {
		close(p.done)
	}
}
