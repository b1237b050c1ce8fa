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
	// If MaxAckPending is large (acking.RoomyAckPending), held acks gather for up to confirmEvery, or
	// until enoughHeld are held, before the info is read. So a busy client makes few info requests.
	confirmEvery, enoughHeld = 500 * time.Millisecond, 32
	// confirmPoll is how often the gate checks whether it is time to read the info.
	confirmPoll = 10 * time.Millisecond
)

// identityGate holds final acks back while their consumer may have been deleted and created again
// unnoticed. It releases them once the consumer's info has been read. The server applies an ack to
// whatever message has the ack's sequence, so an ack that reached a new consumer could remove a message
// that nobody has handled.
type identityGate struct {
	source *Source
	watch  *deletionWatch
	// awaited says that someone waits for the held acks.
	awaited atomic.Bool

	mu   sync.Mutex
	held []heldAck
	// emptied is set while the confirm goroutine runs, and is closed when that goroutine ends.
	emptied chan struct{}
}

type heldAck struct {
	ticket *acking.Ticket
	ack    acking.Ack
}

// hold is the acking.Gate of a Flow's deliveries. It takes the ack, and reports true, if the consumer
// may have been replaced since the delivery arrived and since its info was last read.
func (g *identityGate) hold(t *acking.Ticket, a acking.Ack) bool {
	known := max(t.Arrived(), clock.Instant(g.source.confirmedAt.Load()))
	if !g.watch.gapAfter(known, g.source.clock.Now()) || g.source.engine.Ended() != nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if a.Awaited() {
		g.awaited.Store(true)
	}
	if g.held = append(g.held, heldAck{t, a}); g.emptied == nil {
		g.emptied = make(chan struct{})
		go g.confirm()
	}
	return true
}

// confirm reads the consumer's info and releases the held acks. It runs until every held ack is sent or
// dropped, also through an outage.
func (g *identityGate) confirm() {
	src := g.source
	// readAt follows only this goroutine's reads. If it followed all reads of the info, frequent ones
	// could put the acks off for ever.
	readAt := clock.Instant(src.confirmedAt.Load())
	for {
		n := g.count()
		if n == 0 {
			return
		}
		limits, sinceInfo := src.Limits(), src.clock.Now().Sub(readAt)
		gathering := limits.MaxAckPending >= acking.RoomyAckPending && n < enoughHeld && !g.awaited.Load() && sinceInfo < min(confirmEvery, limits.CheckInterval())
		pause := confirmPoll
		switch engine := src.engine; {
		case engine.Ended() != nil:
			g.take(n)
			continue
		case !engine.Online():
			pause = 5 * confirmPoll
		case gathering:
		case g.identified():
			readAt = src.clock.Now()
			g.release(g.take(n))
			continue
		default:
			pause = denial.Pause
		}
		select {
		case <-time.After(pause):
		case <-src.engine.Done():
		}
	}
}

// identified reads the consumer's info, and reports whether it is now known if the consumer is the
// same. If the consumer was replaced or is gone, the held acks have become stale, and are refused when
// they are released.
func (g *identityGate) identified() bool {
	src, asked := g.source, time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), max(min(src.timeout, 2*acking.ConfirmSilence), acking.ConfirmSilence))
	defer cancel()
	denied, err := src.handle.ReadInfo(ctx)
	if denied && src.noteDenial(asked) {
		src.Invalidate()
		return true
	}
	return err == nil
}

func (g *identityGate) release(acks []heldAck) {
	for i := range acks {
		t, a := acks[i].ticket, &acks[i].ack
		// Once the lease has lapsed, another client may have the message. An ack is still right, since
		// the work is done, but a NAK or a TERM would act on that client's delivery.
		if a.Kind() == ack.Ack || !t.Lapsed() {
			_ = t.Resume(a) // If this fails, the lease brings the message back.
		}
	}
}

// count returns the number of held acks. If there are none, it marks the confirm goroutine as ended,
// and the caller must return.
func (g *identityGate) count() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.held) == 0 {
		close(g.emptied)
		g.held, g.emptied = nil, nil
		g.awaited.Store(false)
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
	g.awaited.Store(true)
	select {
	case <-emptied:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
