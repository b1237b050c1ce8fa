package receive

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
)

// Flow is a session for an owner that keeps its own queue, as the worker does. The owner says how many
// messages it wants and takes each as it arrives. From then on the owner must renew the message's
// lease, by calling [Delivery.KeepLease].
type Flow struct {
	*Receiver
	hold    acking.Gate // The session's gate. Made once, since a method value allocates.
	allowed atomic.Uint64
	taken   uint64 // The session's lock guards it.
}

// NewFlow takes over a receiver that has no MaxMessages.
//
// While no pull is open, the consumer could be deleted and created again unnoticed. If such a gap lasts
// longer than replaceTime, the final acks of earlier deliveries are held until the consumer's info
// shows that it is still the same consumer.
func NewFlow(r *Receiver, replaceTime time.Duration) *Flow {
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leases.autoPrefetch, s.watch.tolerance = false, replaceTime
	s.gate = &identityGate{source: s.source, watch: &s.watch}
	return &Flow{Receiver: r, hold: s.gate.hold}
}

// Allow sets how many messages the flow may deliver in total, counted from its start. Unlike an
// increment, a total stays right however many messages are on their way to the owner. Call [Flow.Pull]
// afterwards.
func (f *Flow) Allow(total uint64) { f.allowed.Store(total) }

// Pull asks the server for what is allowed and not yet requested.
func (f *Flow) Pull() {
	s := f.session
	s.mu.Lock()
	defer s.mu.Unlock()
	f.applyAllowance()
	if s.machine.WantsPull() {
		s.sendPulls(s.clock.Now())
	}
}

func (f *Flow) applyAllowance() {
	f.session.machine.SetLimit(int(max(f.allowed.Load(), f.taken) - f.taken))
}

// Take waits for messages, and appends all that have arrived. Once the flow has
// ended and nothing more can arrive, it returns the reason.
func (f *Flow) Take(to []*Delivery) ([]*Delivery, error) {
	s := f.session
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.buffer.Len() == 0 {
		if s.over() {
			return to, s.err
		}
		s.buffer.Shrink()
		s.wait(nil)
	}
	for ; s.buffer.Len() > 0; f.taken++ {
		d := s.pop()
		d.ticket.SetGate(f.hold)
		to = append(to, d)
	}
	f.applyAllowance()
	if s.machine.WantsPull() {
		s.sendPulls(s.clock.Now())
	}
	return to, nil
}

// RunOut waits, for a short time, while the open pulls of a replicated consumer still bring messages. Call
// it before Stop, once no more are allowed. A cluster counts a delivery before it sends it, so one
// that then finds its inbox gone costs the message an attempt, or makes it wait for a whole lease.
func (f *Flow) RunOut() {
	const quiet, mostWaits = 50 * time.Millisecond, 10
	s := f.session
	s.mu.Lock()
	defer s.mu.Unlock()
	for range mostWaits {
		if !s.limits().Pull.Replicated || !s.active() || s.machine.Requested() == 0 {
			return
		}
		before := s.arrived
		s.mu.Unlock()
		time.Sleep(quiet)
		if s.mu.Lock(); s.arrived == before {
			return
		}
	}
}

// Stop ends pulling. It waits up to a second for the messages that were on their way, which Take then
// still returns.
func (f *Flow) Stop() {
	s := f.session
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop(ErrClosed)
	s.awaitFence()
	s.fencing = false // Close hands back anything that arrives even later.
	s.wakeWaiter()
}

// LookUp reads the consumer's info without waiting, and ends the flow if the consumer is gone.
func (f *Flow) LookUp() { f.session.lookUpAgain() }

// Limits returns the consumer's limits as they were last read.
func (f *Flow) Limits() *Limits { return f.session.limits() }

// Waiting returns how many messages this client has NAKed with a delay that has not passed.
func (f *Flow) Waiting() int { return f.session.source.acker.Waiting() }

// ServerTimedUntil returns the latest due time of this client's retries that are left to the server's
// timer, or 0.
func (f *Flow) ServerTimedUntil() clock.Instant { return f.session.source.acker.ServerTimedUntil() }

// Pin returns the id under which the consumer has pinned this flow, or "".
func (f *Flow) Pin() string {
	s := f.session
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.Pin()
}

// Trouble returns why the flow's pulls are not answered, or nil. It sends nothing.
func (f *Flow) Trouble() error {
	s := f.session
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.err != nil:
		return s.err
	case !s.engine.Online():
		return conn.ErrDisconnected
	case f.allowed.Load() <= f.taken:
		return nil // Without a pull, nothing can show that old trouble is over.
	}
	return s.trouble
}

// AwaitAcks returns nil once no ack waits for the consumer's identity to be confirmed. It may be called after Close.
func (f *Flow) AwaitAcks(ctx context.Context) error { return f.session.gate.await(ctx) }

// HoldsAcks reports whether AwaitAcks would wait.
func (f *Flow) HoldsAcks() bool { return f.session.gate.pending() != nil }
