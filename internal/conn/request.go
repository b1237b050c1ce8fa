package conn

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

const (
	statusNoResponders = 503
	// maxIDDigits is the length of the largest request id.
	maxIDDigits = 20
)

// Waiter takes the outcome of a request. Exactly one of its methods is called, once, unless
// [Conn.Forget] comes first. Neither method may block.
type Waiter interface {
	// Answer takes the reply. The frame is valid only during the call.
	Answer(f *wire.Frame)
	// Fail says that no reply will come.
	Fail(err error)
}

// requestTable matches replies on the shared inbox to their requests.
type requestTable struct {
	conn               *Conn
	prefix             string // The prefix of the reply subjects, with its final dot.
	repliesKeepSubject func(subject string) bool

	// The connection's lock guards these.
	sub    *Sub // Nil until the first request.
	lastID uint64
	// refusal is the error with which the server refused the subscription to the inbox. It is cleared
	// when the server accepts a new one.
	refusal error

	mu      sync.Mutex // Taken after the connection's lock.
	pending pendingRequests
	inBulk  bool // The latest request was Lingering, so no caller waits for a single reply.
}

// address gives p the reply subject of a request, unless the id is 0.
func (t *requestTable) address(p *wire.Pub, id uint64) {
	if id != 0 {
		p.Reply, p.ReplyID = t.prefix, id
	}
}

func (t *requestTable) take(id uint64) (pendingRequest, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.pending.take(id)
}

func (t *requestTable) takeAll() unansweredRequests { return t.takeFor("") }

// takeFor takes the requests that were sent to subject, or all if that is empty.
func (t *requestTable) takeFor(subject string) (taken unansweredRequests) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, r := range t.pending.all() {
		if subject == "" || r.subject == subject {
			t.pending.take(id)
			taken = append(taken, r.waiter)
		}
	}
	return taken
}

// shrink frees the table's map if no request is open. A map keeps the size that many concurrent
// requests have given it.
func (t *requestTable) shrink() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending.count == 0 {
		t.pending = pendingRequests{}
	}
}

// Deliver implements Sink.
func (t *requestTable) Deliver(f *wire.Frame, _ clock.Instant) {
	r, found := t.take(t.answered(f.Subject))
	switch {
	case !found:
	case len(f.Data()) == 0 && f.HeaderSize > 0 && IsNoResponders(string(f.Header())):
		r.waiter.Fail(NoRespondersError(r.subject))
	default:
		r.waiter.Answer(f)
	}
}

// idIn returns the request id at the end of a reply subject. For a subject that is not under the inbox,
// it returns 0 and false.
func (t *requestTable) idIn(subject []byte) (id uint64, underInbox bool) {
	if n := len(t.prefix); len(subject) > n && string(subject[:n]) == t.prefix {
		id, _ = wire.ParseUint(subject[n:])
		return id, true
	}
	return 0, false
}

// answered returns the id of the request that a message on the inbox answers, or 0.
func (t *requestTable) answered(subject []byte) (id uint64) {
	if id, underInbox := t.idIn(subject); underInbox {
		return id
	}
	// The reply has a subject of its own (see Config.RepliesKeepSubject). It can be matched only if
	// exactly one open request may get such a reply.
	t.mu.Lock()
	defer t.mu.Unlock()
	for candidate, r := range t.pending.all() {
		if t.repliesKeepSubject(r.subject) {
			if id != 0 {
				return 0
			}
			id = candidate
		}
	}
	return id
}

// Commit implements Sink.
func (t *requestTable) Commit() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.inBulk {
		return 0
	}
	return t.pending.count
}

// IsNoResponders reports whether a header block has the status 503, by which the server says that
// nobody listens.
func IsNoResponders(header string) bool {
	code, _ := wire.Status(header)
	return code == statusNoResponders
}

// NoRespondersError names the subject that nobody listens on.
func NoRespondersError(subject string) error {
	return fmt.Errorf("%w on %q", ErrNoResponders, subject)
}

// Ask queues p as a request, as Publish does, and returns its id. The outcome goes
// to w, unless Ask returns an error. A request is Lasting or Lingering.
func (c *Conn) Ask(ctx context.Context, p *wire.Pub, handling Handling, w Waiter) (uint64, error) {
	if err := wire.CheckLine(p.Subject, len(c.requests.prefix)+maxIDDigits); err != nil {
		return 0, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.requests.refusal != nil {
		if err := c.retryInbox(ctx); err != nil {
			return 0, err
		}
	}
	if err := c.admit(ctx, p); err != nil {
		return 0, err
	}
	// Encode p before w is added to the table. From then on w may be failed at any moment, and its
	// owner may reuse p.
	t := c.inbox(handling)
	t.lastID++
	id, large := t.lastID, len(p.Data) >= directSize
	c.enqueue(&wire.Pub{Subject: p.Subject, Reply: t.prefix, ReplyID: id, Header: p.Header, Data: p.Data})
	// A lone or large request writes itself. Small concurrent requests leave that to the writer, and so
	// share a write.
	if alone := t.add(id, pendingRequest{w, p.Subject}, handling); alone || large {
		c.writeNow()
	} else {
		c.wakeWriterFor(handling)
	}
	return id, nil
}

// Expect opens a request that the caller sends later, by SendTo or in a Burst.
func (c *Conn) Expect(subject string, w Waiter) (uint64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.phaseError(phaseClosing); err != nil {
		return 0, err
	}
	t := c.inbox(Lasting)
	t.lastID++
	t.add(t.lastID, pendingRequest{w, subject}, Lasting)
	return t.lastID, nil
}

// inbox returns the table of requests, ready for one more. The caller holds c.mu.
func (c *Conn) inbox(handling Handling) *requestTable {
	if handling != Lingering {
		c.hurryReader()
	}
	t := &c.requests
	if t.sub == nil {
		t.sub = &Sub{subject: t.prefix + "*", handling: Lasting, sink: t}
		c.subscribe(t.sub)
	}
	return t
}

// add registers a request, and reports whether it is the only one that is open.
func (t *requestTable) add(id uint64, r pendingRequest, handling Handling) (alone bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pending.add(id, r)
	t.inBulk = handling == Lingering
	return t.pending.count == 1
}

// Forget removes a request, so that its waiter is not called. It reports false if the waiter has been
// or is being called.
func (c *Conn) Forget(id uint64) bool {
	_, found := c.requests.take(id)
	return found
}

// refuseRequests fails the requests that can get no reply because of a permissions violation.
func (c *Conn) refuseRequests(err *PermissionError) {
	t := &c.requests
	switch {
	case !err.Subscribe:
		t.takeFor(err.Subject).fail(err)
	case strings.HasPrefix(err.Subject, t.prefix):
		t.Reject(nil, err)
	}
}

// Reject implements Sink. The next request subscribes again, and so learns whether the refusal stands.
func (t *requestTable) Reject(_ *Sub, err error) {
	c := t.conn
	c.mu.Lock()
	if t.sub != nil {
		c.subs.remove(t.sub)
		t.sub = nil
	}
	t.refusal = err
	unanswered := t.takeAll()
	c.mu.Unlock()
	unanswered.fail(err)
}

// retryInbox subscribes to the inbox again after the server has refused it, and waits to see whether
// the server accepts. Without the wait, each retry of a request would be sent and carried out, though
// its reply cannot arrive. The caller holds c.mu, which is released during the wait.
func (c *Conn) retryInbox(ctx context.Context) error {
	if c.link == nil || c.phase >= phaseFlushing {
		return nil // admit decides what becomes of the request.
	}
	t := c.inbox(Lasting)
	asked := t.sub
	c.mu.Unlock()
	err := c.roundTrip(ctx)
	c.mu.Lock()
	if err == nil && t.sub == asked {
		t.refusal = nil
	}
	return cmp.Or(err, t.refusal)
}

// Request sends p and waits for the reply. With a timeout above zero, it waits no
// longer than that.
func (c *Conn) Request(ctx context.Context, p *wire.Pub, timeout time.Duration) (*msg.Msg, error) {
	call := c.NewCall()
	id, err := c.Ask(ctx, p, Lasting, call)
	if err != nil {
		return nil, err
	}
	NoteQueued(ctx)
	return call.Wait(ctx, c, id, timeout)
}

type queuedKey struct{}

// NoteQueued calls the function that [OnQueued] has put into ctx, if any. Call it after a successful Ask.
func NoteQueued(ctx context.Context) {
	if queued, _ := ctx.Value(queuedKey{}).(func()); queued != nil {
		queued()
	}
}

// OnQueued returns a context that makes Request call queued once the request is in the outbox. Several
// goroutines can thus send their requests in a set order, and wait for the replies concurrently.
func OnQueued(ctx context.Context, queued func()) context.Context {
	if queued == nil {
		return ctx
	}
	return context.WithValue(ctx, queuedKey{}, queued)
}
