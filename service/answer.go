package service

import (
	"context"
	"errors"
	"runtime/debug"
	"sync"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
)

var errGoexit = errors.New("service: the handler called runtime.Goexit")

// An exchange is the handling of one request, up to its reply.
type exchange struct {
	run              *run
	endpoint         *endpoint
	subject, replyTo string // Copies, since the handler may change the request.
	began            time.Time
	concluded        sync.Once
}

// answer handles one request, and returns when its reply is queued.
func (r *run) answer(e *endpoint, request *msg.Msg) {
	x := &exchange{run: r, endpoint: e, subject: request.Subject, replyTo: request.Reply, began: time.Now()}
	ctx := r.handling
	if ctx.Err() != nil {
		r.notStarted.Add(1)
		x.conclude(notStarted())
		return
	}
	if e.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, e.Timeout, ErrTimeout)
		defer cancel()
	}
	// Reply as soon as the context ends, so that the caller does not wait for a handler that
	// ignores it.
	defer context.AfterFunc(ctx, func() { x.conclude(cutShort(context.Cause(ctx))) })()
	x.handle(ctx, request)
}

// handle calls the handler, and then conclude, even if the handler panics or calls runtime.Goexit.
func (x *exchange) handle(ctx context.Context, request *msg.Msg) {
	var result outcome
	returned := false
	x.run.inHandler.Add(1)
	defer func() {
		x.run.inHandler.Add(-1)
		if value := recover(); value != nil {
			x.logError("reprise: a handler panicked", "panic", value, "stack", string(debug.Stack()))
			result = internalError(nil)
		} else if !returned {
			result = internalError(errGoexit)
		}
		if cause := context.Cause(ctx); cause != nil {
			result = cutShort(cause)
		}
		x.conclude(result)
	}()
	result = outcomeOf(x.endpoint.Handler(ctx, request))
	returned = true
}

// conclude counts the request and sends the reply. A second call only waits for the first to
// finish.
func (x *exchange) conclude(o outcome) {
	x.concluded.Do(func() {
		var shown *Error
		if o.reply != nil {
			shown = errorIn(o.reply)
		}
		// Count before replying, so that a caller that asks for the statistics next finds its
		// request in them.
		x.endpoint.counter.addRequest(time.Since(x.began), shown)
		if o.hidden != nil {
			x.logError("reprise: a request failed", "error", o.hidden)
		} else if shown != nil && x.replyTo == "" {
			x.logError("reprise: a request without a reply subject failed", "error", shown)
		}
		if o.reply == nil || x.replyTo == "" {
			return
		}
		if err := x.send(o.reply); err != nil {
			x.replaceReply(err, shown != nil)
		}
	})
}

// replaceReply sends a short error in place of a reply that could not be sent. If the connection is
// at fault, this fails too.
func (x *exchange) replaceReply(cause error, countedAsError bool) {
	x.logError("reprise: a reply could not be sent", "error", cause)
	substitute := &Error{Code: codeInternal, Description: "the reply could not be sent"}
	if errors.Is(cause, reprise.ErrMaxPayload) {
		substitute.Description = "the reply is larger than the server's max_payload"
	}
	if !countedAsError {
		x.endpoint.counter.addError(substitute)
	}
	_ = x.send(substitute.reply())
}

func (x *exchange) send(reply *msg.Msg) error {
	return x.run.nc.PublishMsg(x.run.replying, &msg.Msg{Subject: x.replyTo, Header: reply.Header, Data: reply.Data})
}

func (x *exchange) logError(message string, attrs ...any) {
	x.run.logger.With("endpoint", x.endpoint.Name, "subject", x.subject).ErrorContext(x.run.replying, message, attrs...)
}
