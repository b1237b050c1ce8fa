package console

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/msg"
)

const (
	// A page shows at most shownFields header fields, and shownFieldBytes bytes of each.
	shownFields, shownFieldBytes = 100, 1000
	// downloadsAtOnce limits concurrent downloads, since each holds a whole body in memory.
	downloadsAtOnce = 4
)

// messageRef names a retry or a dead letter.
type messageRef struct {
	place place
	id    uint64
}

// messageDetail is as much of a message as its page shows. Its Header and Data are empty.
type messageDetail struct {
	*message
	Fields []headerField
	// MoreFields counts the header fields that are left out. HeaderFault says why the header could
	// not be parsed completely, if so.
	MoreFields  int
	HeaderFault string
	Body        body
	Size        int
	Timeline    []timelineStep
	// Unrecorded counts the attempts that came before those of the timeline.
	Unrecorded int
}

type headerField struct{ Name, Value string }

// timelineStep is a failed attempt. After is the time between the previous failure and this
// attempt's start, or 0.
type timelineStep struct {
	deadletter.Attempt
	After time.Duration
}

func (c *console) getMessage(ctx context.Context, ref messageRef) (*message, error) {
	q, err := c.openQueue(ctx, ref.place)
	if err != nil {
		return nil, err
	}
	return q.get(ctx, ref.id)
}

func (c *console) readMessage(ctx context.Context, ref messageRef) (*messageDetail, error) {
	m, err := c.getMessage(ctx, ref)
	if err != nil {
		return nil, err
	}
	d := &messageDetail{message: m, Size: len(m.Data)}
	if !c.cfg.HideHeaders {
		d.addFields(m.Header)
	}
	if !c.cfg.HideBodies {
		d.Body = bodyOf(m.Data)
	}
	m.Header, m.Data = msg.Header{}, nil
	d.addTimeline()
	return d, nil
}

func (d *messageDetail) addFields(h msg.Header) {
	for name, value := range h.All() {
		if len(d.Fields) == shownFields {
			d.MoreFields++
		} else {
			d.Fields = append(d.Fields, headerField{clip(name, shownFieldBytes), clip(value, shownFieldBytes)})
		}
	}
	d.HeaderFault = describe(h.Err())
}

func (d *messageDetail) addTimeline() {
	for i, attempt := range d.History {
		step := timelineStep{Attempt: attempt}
		if i == 0 {
			d.Unrecorded = max(attempt.N-1, 0)
		} else if before := d.History[i-1].Failed; !before.IsZero() {
			step.After = max(attempt.Failed.Sub(before)-attempt.HandlerTime, 0)
		}
		d.Timeline = append(d.Timeline, step)
	}
}

type messageView struct {
	ID      uint64
	Message part[*messageDetail]
	// Gone is true if the queue holds no such message. Traces then has links to searches that may
	// find where it went.
	Gone                    bool
	Traces                  struct{ Retries, Letters string }
	Buttons                 []verb
	HideBodies, HideHeaders bool
}

func (v *visit) messageRef() (messageRef, error) {
	id, ok := parseID(v.request.PathValue("id"))
	if !ok {
		return messageRef{}, notFound("No " + v.place.Noun() + " can have that ID.")
	}
	return messageRef{v.place, id}, nil
}

func (v *visit) showMessage() error {
	ref, err := v.messageRef()
	if err != nil {
		return err
	}
	view := &messageView{
		ID: ref.id, Message: read(v, v.messages, ref), Buttons: v.buttons(),
		HideBodies: v.cfg.HideBodies, HideHeaders: v.cfg.HideHeaders,
	}
	owner := v.place
	switch err := view.Message.err; {
	case isMessageGone(err):
		// A link to a retry also has the original's sequence, which stays the same when the retry's
		// ID changes.
		seq, _ := parseID(v.request.Form.Get("seq"))
		view.Gone = true
		view.Traces.Letters = v.links().Search(place{Stream: owner.Stream}, filter{Consumer: owner.Consumer, Seq: seq})
		view.Traces.Retries = v.links().Search(owner, filter{Seq: seq})
	case isGone(err), isUnreadable(err):
		return err
	case view.Message.Ready():
		owner.Consumer = view.Message.Value.Consumer
	}
	// Once the message is loaded the page stops refreshing, so that it stays readable after the
	// message has left the queue.
	render(v, "message", page[*messageView]{
		frame: frame{Title: fmt.Sprintf("%s %d", capitalized(v.place.Noun()), ref.id), Owner: owner, Tab: v.place.QueueTitle(), Live: !view.Message.Ready() && !view.Gone},
		Data:  view,
	})
	return nil
}

// downloadBody sends a body as a file that a browser saves, and neither renders nor runs.
func (v *visit) downloadBody() error {
	ref, err := v.messageRef()
	switch {
	case err != nil:
		return err
	case v.cfg.HideBodies:
		return &refusalError{http.StatusForbidden, "Not allowed", "This console hides the bodies of messages."}
	case v.offline:
		return errOffline
	}
	if v.downloads.take(v.pageCtx) != nil {
		return &refusalError{http.StatusTooManyRequests, "Too many downloads", "Other downloads are under way. Try again in a moment."}
	}
	defer v.downloads.free()
	m, err := v.getMessage(v.request.Context(), ref)
	if err != nil {
		return err
	}
	h := v.response.Header()
	h.Set("Content-Type", "application/octet-stream")
	h.Set("Content-Disposition", fmt.Sprintf(`attachment; filename="message-%d.bin"`, m.StreamSeq))
	h.Set("Content-Security-Policy", "default-src 'none'; sandbox")
	h.Set("Content-Length", strconv.Itoa(len(m.Data)))
	_, _ = v.response.Write(m.Data) // A failure means that the visitor has left.
	return nil
}
