package console

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
)

const (
	// So many changes of messages run at once, and so many that have ended are remembered.
	changesAtOnce, changesKept = 8, 100
	// A change that NATS has interrupted goes on after resumeAfter, until it has been stuck for giveUpAfter.
	resumeAfter, giveUpAfter = time.Second, 2 * time.Minute
)

// isChangeID accepts what [crypto/rand.Text] returns.
var isChangeID = regexp.MustCompile(`^[A-Z2-7]{26,64}$`).MatchString

// change is an order that runs in the background, or has ended.
type change struct {
	id, user string
	order    *order
	began    time.Time
	stop     context.CancelFunc

	done atomic.Uint64
	// stalled says that it waits for NATS, and stopping that someone has asked it to stop.
	stalled, stopping atomic.Bool

	// over is closed when ended, stopped and err are set.
	over    chan struct{}
	ended   time.Time
	stopped bool
	err     error
}

func (ch *change) running() bool {
	select {
	case <-ch.over:
		return false
	default:
		return true
	}
}

// changeLog has the changes of this process, oldest first.
type changeLog struct {
	mu  sync.Mutex
	all []*change
}

// add returns the change that has the same ID instead, if there is one.
func (l *changeLog) add(ch *change) (*change, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	busy := 0
	for _, other := range l.all {
		if other.id == ch.id {
			return other, nil
		}
		// A long replay must not keep an operator from pausing a key.
		if other.running() && (other.order.Key == "") == (ch.order.Key == "") {
			busy++
		}
	}
	if busy >= changesAtOnce {
		return nil, &refusalError{
			http.StatusTooManyRequests, "Too many changes",
			fmt.Sprintf("%d changes are under way, so this one was not started. Wait for one, or stop it.", busy),
		}
	}
	if len(l.all) >= changesKept {
		oldest := slices.IndexFunc(l.all, func(other *change) bool { return !other.running() })
		l.all = slices.Delete(l.all, oldest, oldest+1)
	}
	l.all = append(l.all, ch)
	return ch, nil
}

func (l *changeLog) newestFirst() []*change {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := slices.Clone(l.all)
	slices.Reverse(all)
	return all
}

// begin starts an order, unless a change with its ID has been started. It waits a moment,
// so that the next page can show the end of a short one.
func (v *visit) begin(id string, o *order) (*change, error) {
	if v.offline {
		return nil, errOffline
	}
	ctx, stop := context.WithCancel(v.life)
	mine := &change{id: id, user: v.user(), order: o, began: time.Now(), stop: stop, over: make(chan struct{})}
	ch, err := v.changes.add(mine)
	if ch != mine {
		stop()
		if err == nil && (ch.order.Action != o.Action || ch.order.selection != o.selection) {
			return nil, badRequest("That form has started another change already.")
		}
		return ch, err
	}
	v.log(slog.LevelInfo, "console: a change has begun", ch, v.visitorAttrs()...)
	c := v.console // The change outlives the visit.
	c.spawn(func() { c.run(ctx, ch) })
	select {
	case <-ch.over:
	case <-v.patient.Done():
	}
	return ch, nil
}

func (c *console) run(ctx context.Context, ch *change) {
	defer ch.stop()
	err := c.persist(ctx, ch)
	ch.ended, ch.stopped = time.Now(), err != nil && ctx.Err() != nil
	level, outcome := slog.LevelInfo, []slog.Attr{slog.String("user", ch.user), slog.Uint64("done", ch.done.Load()), slog.Bool("stopped", ch.stopped)}
	if ch.err = without(err, func(part error) bool { return errors.Is(part, context.Canceled) }); ch.err != nil {
		level, outcome = slog.LevelWarn, append(outcome, slog.Any("error", ch.err))
	}
	c.log(level, "console: a change has ended", ch, outcome...)
	c.expire(ch.order)
	close(ch.over)
}

// persist carries a change through elections and short outages.
func (c *console) persist(ctx context.Context, ch *change) error {
	var stuckSince time.Time
	// The next round meets any other fault again, but a retry that was too late to cancel may be gone by then.
	var tooLate error
	for {
		before := ch.done.Load()
		err := c.carryOut(ctx, ch.order, func(uint64) {
			ch.done.Add(1)
			ch.stalled.Store(false)
		})
		if stuckSince.IsZero() || ch.done.Load() > before {
			stuckSince = time.Now()
		}
		if !isTooLate(err) {
			err = errors.Join(err, tooLate)
		}
		tooLate = without(err, func(part error) bool { return !isTooLate(part) })
		if !jetstream.IsTransient(err) || time.Since(stuckSince) > giveUpAfter {
			return err
		}
		ch.stalled.Store(true)
		if wait.Sleep(ctx, resumeAfter) != nil {
			return err
		}
	}
}

func (c *console) log(level slog.Level, event string, ch *change, more ...slog.Attr) {
	attrs := slices.Concat([]slog.Attr{slog.String("change", ch.id)}, ch.order.attrs(), more)
	c.cfg.Logger.LogAttrs(context.Background(), level, event, attrs...)
}

func (v *visit) user() string {
	if v.cfg.User == nil {
		return ""
	}
	return clip(v.cfg.User(v.request), 200)
}

func (v *visit) visitorAttrs() []slog.Attr {
	return []slog.Attr{slog.String("user", v.user()), slog.String("remote", v.request.RemoteAddr)}
}
