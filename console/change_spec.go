package console

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
)

// changeSpec describes a change that an operator has asked for.
type changeSpec struct {
	Action Action
	selection
	// Key is set for an action on a key. Apart from Action and the place, the other fields are then
	// zero.
	Key string
	// Expected is the count that the operator confirmed. end is where the queue ended when it was
	// counted.
	Expected uint64
	end      queueEnd
	// Rate is that of a replay, in letters a second.
	Rate uint64
}

// carryOut does what is left of a change, and calls done for each message. It can be called again
// after a failure, because a message that it has dealt with no longer matches the selection.
func (c *console) carryOut(ctx context.Context, o *changeSpec, done func(uint64)) error {
	if o.Key != "" {
		return c.steerKey(ctx, o)
	}
	q, err := c.openQueue(ctx, o.place)
	if err != nil {
		return err
	}
	switch end, err := c.stateOf(ctx, q); {
	case err != nil:
		return err
	case end.Created != o.end.Created:
		return errQueueReplaced
	case o.ids == "":
		return q.apply(ctx, o, o.filter, idRange{last: o.end.within(o.filter)}, done)
	}
	return o.applyToEach(ctx, q, done)
}

// applyToEach applies the action to the selected IDs one by one. It goes on after an error that
// concerns only one message, and returns the first such error.
func (o *changeSpec) applyToEach(ctx context.Context, q queue, done func(uint64)) (fault error) {
	var ticked count
	ticked.End.queueEnd = o.end
	if err := ticked.addEach(ctx, q, o.ids.all()); err != nil {
		return err
	}
	if o.Action == ActionCancel {
		// Cancel the latest first. An ordered key resumes when its first message is cancelled, so
		// the later ones must be gone by then.
		slices.SortFunc(ticked.Rows, func(a, b row) int { return cmp.Compare(b.StreamSeq, a.StreamSeq) })
	}
	for i, r := range ticked.Rows {
		if o.Rate != 0 && i > 0 {
			if err := wait.Sleep(ctx, time.Second/time.Duration(o.Rate)); err != nil {
				return errors.Join(err, fault)
			}
		}
		err := q.apply(ctx, o, filter{}, idRange{r.ID, r.ID}, done)
		if ctx.Err() != nil || jetstream.IsTransient(err) {
			return errors.Join(cmp.Or(err, ctx.Err()), fault)
		}
		fault = cmp.Or(fault, err)
	}
	return fault
}

// attrs describes the change for the log.
func (o *changeSpec) attrs() []slog.Attr {
	attrs := []slog.Attr{slog.String("action", string(o.Action)), slog.String("stream", o.place.Stream)}
	if o.place.Consumer != "" {
		attrs = append(attrs, slog.String("consumer", o.place.Consumer))
	}
	switch {
	case o.Key != "":
		return append(attrs, slog.String("key", o.Key))
	case o.ids != "":
		attrs = append(attrs, slog.String("ids", string(o.ids)))
	default:
		attrs = append(attrs, slog.String("filter", o.filter.values().Encode()), slog.Uint64("up_to_id", o.end.within(o.filter)))
	}
	if o.Rate != 0 {
		attrs = append(attrs, slog.Uint64("rate", o.Rate))
	}
	return append(attrs, slog.Uint64("counted", o.Expected))
}
