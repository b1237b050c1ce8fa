package service

import (
	"context"
	"errors"

	"github.com/reprise-go/reprise/msg"
)

// Handler answers one request. The caller gets the Header and Data of the returned message, or an
// empty reply if that is nil. A request without a reply subject is still handled, but nothing is
// sent.
//
// An [*Error] goes to the caller as an error reply. Any other error, or a panic, is logged, and the
// caller sees only "500: internal error". See also [ErrNoReply].
//
// The context has the values of the one given to [Service.Run]. It can end while the handler runs,
// with the cause [ErrTimeout] or [ErrStopped]. The caller then gets the error 504 at once, and the
// handler's result is discarded.
type Handler func(ctx context.Context, request *msg.Msg) (*msg.Msg, error)

// An outcome is what becomes of a request.
type outcome struct {
	reply  *msg.Msg // Nil if none is to be sent.
	hidden error    // The failure behind an error reply, which the log gets and the caller does not.
}

// outcomeOf interprets a handler's results.
func outcomeOf(reply *msg.Msg, err error) outcome {
	switch shown, _ := errors.AsType[*Error](err); {
	case shown != nil:
		return outcome{reply: shown.reply()}
	case errors.Is(err, ErrNoReply):
		return outcome{}
	case err != nil:
		return internalError(err)
	case reply == nil:
		return outcome{reply: new(msg.Msg)}
	}
	return outcome{reply: reply}
}

func failure(code int, description string, hidden error) outcome {
	return outcome{reply: (&Error{Code: code, Description: description}).reply(), hidden: hidden}
}

func internalError(cause error) outcome { return failure(codeInternal, "internal error", cause) }

// notStarted is the outcome of a request that was still waiting when the grace period ended.
func notStarted() outcome { return failure(codeUnavailable, "the service is stopping", nil) }

// cutShort is the outcome of a request whose context ended while its handler ran.
func cutShort(cause error) outcome {
	if errors.Is(cause, ErrTimeout) {
		return failure(codeTimeout, "the handler timed out", cause)
	}
	return failure(codeTimeout, "the service stopped before the handler had finished", cause)
}
