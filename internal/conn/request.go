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

// Waiter takes the outcome of a request: one call of one method, unless the
// request is forgotten first. Neither may wait.
type Waiter interface {
	// Answer takes the reply. The frame is borrowed.
	Answer(f *wire.Frame)
	// Fail says that no reply will come.
	Fail(err error)
}

// requestTable matches replies on the shared inbox to their requests.
type requestTable struct {
	conn               *Conn
	prefix             string // The inbox, up to and with its last dot.
	repliesKeepSubject func(subject string) bool

	// The connection's lock guards these.
	sub    *Sub // Nil until the first request.
	lastID uint64
	// refusal is why the server has refused the inbox, until it accepts one.
	refusal error

	mu      sync.Mutex // Taken after the connection's lock.
	pending pendingRequests
	inBulk  bool // The latest request could linger, so nobody waits for one reply.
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

func (t *requestTable) takeAll() orphans { return t.takeFor("") }

// takeFor takes the requests that were sent to subject, or all if that is empty.
func (t *requestTable) takeFor(subject string) (taken orphans) {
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

// shrink frees the room that many requests at once have left, which a map keeps.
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

// idIn returns the id in a request's reply subject, or 0 for any other subject.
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
	// A reply under another subject can be matched only while one request that may get such a reply is open.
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

// IsNoResponders reports whether a header block is the server's word that nobody listens.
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
	// Encoding comes first: from the moment that w is known, it may be failed and p reused.
	t := c.inbox(handling)
	t.lastID++
	id, large := t.lastID, len(p.Data) >= directSize
	c.enqueue(&wire.Pub{Subject: p.Subject, Reply: t.prefix, ReplyID: id, Header: p.Header, Data: p.Data})
	// Small requests that overlap do better to share the writer's writes.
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
	if err := c.refusal(phaseClosing); err != nil {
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

// add reports whether the request is the only one that is open.
func (t *requestTable) add(id uint64, r pendingRequest, handling Handling) (alone bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pending.add(id, r)
	t.inBulk = handling == Lingering
	return t.pending.count == 1
}

// Forget gives a request up. False means that its waiter has been or is being called.
func (c *Conn) Forget(id uint64) bool {
	_, found := c.requests.take(id)
	return found
}

// refuseRequests fails the requests that a refusal leaves without a reply.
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

// retryInbox asks for an inbox again after a refusal, and waits for the verdict, so that a caller who
// retries does not have its request carried out each time. The caller holds c.mu, which is given up meanwhile.
func (c *Conn) retryInbox(ctx context.Context) error {
	if c.link == nil || c.phase >= phaseFlushing {
		return nil // What becomes of the request is for admit to say.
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

// NoteQueued calls the function that [OnQueued] has put into ctx, if any. It follows a successful Ask.
func NoteQueued(ctx context.Context) {
	if queued, _ := ctx.Value(queuedKey{}).(func()); queued != nil {
		queued()
	}
}

// OnQueued returns a context under which Request calls queued once the request has its place
// in the outbox. So several goroutines can send in a set order, and wait side by side.
func OnQueued(ctx context.Context, queued func()) context.Context {
	if queued == nil {
		return ctx
	}
	return context.WithValue(ctx, queuedKey{}, queued)
}
