package acking

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/wire"
)

const (
	// serverTimerReset is the time to which each delayed NAK resets the consumer's redelivery timer.
	serverTimerReset = 10 * time.Millisecond
	// starvedAfter is longer than any burst lasts. A run of NAKs that blocks the timer for so long must
	// come from a client that does not pace.
	starvedAfter = 150 * time.Millisecond
	// WatchNaks looks at the longest run after each shortestWatch. It stops if that run is shorter than
	// a quarter of starvedAfter, and after longestWatch at the latest.
	shortestWatch, longestWatch = 250 * time.Millisecond, 1500 * time.Millisecond
)

// NakRun is a run of delayed NAKs without a gap in which the server's timer could fire.
type NakRun struct {
	Naks        int
	first, last clock.Instant
}

// Length returns the time from the first NAK to the last.
func (r NakRun) Length() time.Duration { return r.last.Sub(r.first) }

// Starves reports whether only a client that does not pace its NAKs can have caused the run.
func (r NakRun) Starves() bool { return r.Length() >= starvedAfter }

// add returns the run that a NAK at this instant belongs to.
func (r NakRun) add(at clock.Instant) NakRun {
	if r.Naks == 0 || at.Sub(r.last) >= serverTimerReset {
		r = NakRun{first: at}
	}
	r.Naks, r.last = r.Naks+1, at
	return r
}

// WatchNaks listens to the acks that all clients send to a consumer, and returns the longest run of
// delayed NAKs. It cannot use the NAK advisories, since they do not tell a delayed NAK from a plain one.
func WatchNaks(ctx context.Context, engine *conn.Conn, stream, consumer string) (NakRun, error) {
	names := stream + "." + consumer
	w := &nakWatch{subjects: [...]string{"$JS.ACK." + names + ".*.*.*.*.*", "$JS.ACK.*.*." + names + ".*.*.*.*.>"}}
	ctx, w.stop = context.WithCancelCause(ctx)
	defer w.stop(nil)
	if err := engine.Join(w); err != nil {
		return NakRun{}, err
	}
	defer engine.Leave(w)
	for _, subject := range w.subjects {
		sub, err := engine.Subscribe(subject, "", conn.Perishable, w)
		if err != nil {
			return NakRun{}, err
		}
		defer engine.Unsubscribe(sub)
	}

	began := time.Now()
	ticker := time.NewTicker(shortestWatch)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return NakRun{}, context.Cause(ctx)
		case <-ticker.C:
		}
		if run := w.longestRun(); run.Starves() || run.Length() < starvedAfter/4 || time.Since(began) >= longestWatch {
			return run, nil
		}
	}
}

// nakWatch is a conn.Sink and a conn.Member.
type nakWatch struct {
	subjects [2]string // An ack's subject has one of two forms.
	stop     context.CancelCauseFunc

	mu               sync.Mutex
	current, longest NakRun
}

func (w *nakWatch) Deliver(f *wire.Frame, arrived clock.Instant) {
	if delay, isNak := bytes.CutPrefix(f.Data(), []byte(ack.Nak.String())); !isNak || len(bytes.TrimSpace(delay)) == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current = w.current.add(arrived); w.current.Length() > w.longest.Length() {
		w.longest = w.current
	}
}

func (w *nakWatch) longestRun() NakRun {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.longest
}

func (w *nakWatch) Refused(err *conn.PermissionError) {
	if err.Subscribe && err.Subject == w.subjects[0] {
		w.stop(err)
	}
}

func (w *nakWatch) Reject(_ *conn.Sub, err error) { w.stop(err) }

func (*nakWatch) Commit() int       { return 0 }
func (*nakWatch) LinkUp()           {}
func (w *nakWatch) LinkDown()       { w.stop(conn.ErrDisconnected) }
func (w *nakWatch) Drain()          { w.stop(conn.ErrDraining) }
func (w *nakWatch) Close(err error) { w.stop(err) }
