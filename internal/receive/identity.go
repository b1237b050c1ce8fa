package receive

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/denial"
)

const (
	// While MaxAckPending is roomy, acks gather for up to confirmEvery, or until there are
	// enoughHeld, so that a busy client asks for few infos.
	confirmEvery, enoughHeld = 500 * time.Millisecond, 32
	// confirmPoll is the pause between two looks at whether it is time to ask.
	confirmPoll = 10 * time.Millisecond
)

// identityGate holds final acks back while their consumer may have been deleted and made
// anew unseen. The server applies an ack to whatever message has its sequence, so such
// an ack could remove a message that nobody has handled.
type identityGate struct {
	source *Source
	watch  *deletionWatch
	// hurried says that someone waits for the held acks.
	hurried atomic.Bool

	mu   sync.Mutex
	held []heldAck
	// emptied is nil unless a goroutine works on held. It is closed when that ends.
	emptied chan struct{}
}

type heldAck struct {
	ticket *acking.Ticket
	ack    acking.Ack
}

// hold reports whether it has taken the ack, to send it once the consumer's info has been read.
func (g *identityGate) hold(t *acking.Ticket, a acking.Ack) bool {
	known := max(t.Arrived(), clock.Instant(g.source.confirmedAt.Load()))
	if !g.watch.gapAfter(known, g.source.clock.Now()) || g.source.engine.Ended() != nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if a.Awaited() {
		g.hurried.Store(true)
	}
	if g.held = append(g.held, heldAck{t, a}); g.emptied == nil {
		g.emptied = make(chan struct{})
		go g.confirm()
	}
	return true
}

// confirm lasts until every held ack is sent or dropped, through an outage too.
func (g *identityGate) confirm() {
	c := g.source
	// Only our own reads move this on, or others' could put off the acks for ever.
	readAt := clock.Instant(c.confirmedAt.Load())
	for {
		n := g.count()
		if n == 0 {
			return
		}
		limits, sinceInfo := c.Limits(), c.clock.Now().Sub(readAt)
		gathering := limits.MaxAckPending >= acking.RoomyAckPending && n < enoughHeld && !g.hurried.Load() && sinceInfo < min(confirmEvery, limits.CheckInterval())
		pause := confirmPoll
		switch engine := c.engine; {
		case engine.Ended() != nil:
			g.take(n)
			continue
		case !engine.Online():
			pause = 5 * confirmPoll
		case gathering:
		case g.identified():
			readAt = c.clock.Now()
			g.release(g.take(n))
			continue
		default:
			pause = denial.Pause
		}
		select {
		case <-time.After(pause):
		case <-c.engine.Done():
		}
	}
}

// identified reads the consumer's info, and reports whether the answer has settled the
// matter. If the consumer is another or is gone, the held acks are stale from then on.
func (g *identityGate) identified() bool {
	c, asked := g.source, time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), max(min(c.timeout, 2*acking.ConfirmSilence), acking.ConfirmSilence))
	defer cancel()
	denied, err := c.handle.ReadInfo(ctx)
	if denied && c.noteDenial(asked) {
		c.Invalidate()
		return true
	}
	return err == nil
}

func (g *identityGate) release(acks []heldAck) {
	for i := range acks {
		t, a := acks[i].ticket, &acks[i].ack
		// After the lease, only an ack still says something true.
		if a.Kind() == ack.Ack || !t.Lapsed() {
			_ = t.Resume(a) // If this fails, the lease brings the message back.
		}
	}
}

// count returns the number of held acks. With none, the goroutine that calls must end.
func (g *identityGate) count() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.held) == 0 {
		close(g.emptied)
		g.held, g.emptied = nil, nil
		g.hurried.Store(false)
	}
	return len(g.held)
}

func (g *identityGate) take(n int) (acks []heldAck) {
	g.mu.Lock()
	defer g.mu.Unlock()
	acks, g.held = g.held[:n:n], slices.Clone(g.held[n:])
	return acks
}

func (g *identityGate) pending() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.emptied
}

// await returns nil once no ack is held.
func (g *identityGate) await(ctx context.Context) error {
	emptied := g.pending()
	if emptied == nil {
		return nil
	}
	g.hurried.Store(true)
	select {
	case <-emptied:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
