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
	// changesAtOnce is how many changes can run at once, counted separately for messages and for
	// keys. changesKept is how many changes the log remembers.
	changesAtOnce, changesKept = 8, 100
	// After a transient NATS error, a change resumes after resumeAfter. It fails once it has made
	// no progress for giveUpAfter.
	resumeAfter, giveUpAfter = time.Second, 2 * time.Minute
)

// isChangeID accepts what [crypto/rand.Text] returns.
var isChangeID = regexp.MustCompile(`^[A-Z2-7]{26,64}$`).MatchString

// change is an operator's action that is running in the background, or has ended.
type change struct {
	id, user string
	spec     *changeSpec
	began    time.Time
	stop     context.CancelFunc

	done atomic.Uint64
	// stalled is true while the change waits for NATS. stopping is true once someone has asked it
	// to stop.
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

// add adds a change to the log and returns it. If the log already has a change with the same ID, it
// returns that one instead.
func (l *changeLog) add(ch *change) (*change, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	busy := 0
	for _, other := range l.all {
		if other.id == ch.id {
			return other, nil
		}
		// Changes of keys and of messages have separate limits, so that long replays cannot keep an
		// operator from pausing a key.
		if other.running() && (other.spec.Key == "") == (ch.spec.Key == "") {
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

// begin starts a change, unless one with this ID has already been started. It waits a moment, so
// that the next page can show a short change as finished.
func (v *visit) begin(id string, o *changeSpec) (*change, error) {
	if v.offline {
		return nil, errOffline
	}
	ctx, stop := context.WithCancel(v.lifetime)
	mine := &change{id: id, user: v.user(), spec: o, began: time.Now(), stop: stop, over: make(chan struct{})}
	ch, err := v.changes.add(mine)
	if ch != mine {
		stop()
		if err == nil && (ch.spec.Action != o.Action || ch.spec.selection != o.selection) {
			return nil, badRequest("That form has started another change already.")
		}
		return ch, err
	}
	v.log(slog.LevelInfo, "console: a change has begun", ch, v.visitorAttrs()...)
	c := v.console // The change outlives the visit.
	c.spawn(func() { c.run(ctx, ch) })
	select {
	case <-ch.over:
	case <-v.pageCtx.Done():
	}
	return ch, nil
}

func (c *console) run(ctx context.Context, ch *change) {
	defer ch.stop()
	err := c.runWithRetries(ctx, ch)
	ch.ended, ch.stopped = time.Now(), err != nil && ctx.Err() != nil
	level, outcome := slog.LevelInfo, []slog.Attr{slog.String("user", ch.user), slog.Uint64("done", ch.done.Load()), slog.Bool("stopped", ch.stopped)}
	if ch.err = without(err, func(part error) bool { return errors.Is(part, context.Canceled) }); ch.err != nil {
		level, outcome = slog.LevelWarn, append(outcome, slog.Any("error", ch.err))
	}
	c.log(level, "console: a change has ended", ch, outcome...)
	c.expire(ch.spec)
	close(ch.over)
}

// runWithRetries carries out a change, and resumes it after elections and short outages.
func (c *console) runWithRetries(ctx context.Context, ch *change) error {
	var stuckSince time.Time
	// An ErrTooLate is carried over to the next round, because its retry may be gone by then. Any
	// other error would simply occur again.
	var tooLate error
	for {
		before := ch.done.Load()
		err := c.carryOut(ctx, ch.spec, func(uint64) {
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
	attrs := slices.Concat([]slog.Attr{slog.String("change", ch.id)}, ch.spec.attrs(), more)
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
