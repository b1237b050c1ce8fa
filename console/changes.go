package console

import (
	"log/slog"
	"time"
)

// changeView is a change at one moment.
type changeView struct {
	ID, User, Key string
	Verb          verb
	Place         place
	Filter        filter
	Ticked        bool

	Expected, Done, Rate uint64
	Began                time.Time
	Took                 time.Duration
	// Left is the estimated remaining time, or 0 if there is no estimate.
	Left time.Duration

	// State is one word, which is both shown and used by the style sheet.
	State   string
	Running bool
	Failure string
	// Unfinished is true if the change ended before it had reached all its messages. TooLate is
	// true if some could no longer be cancelled.
	Unfinished, TooLate bool
	MayStop             bool
	// Rest is a link to the confirmation page for the remaining messages of an unfinished change,
	// or empty.
	Rest string
}

// Title says what was asked for.
func (c *changeView) Title() string {
	if c.Key != "" {
		return c.Verb.On("the key “" + c.Key + "”")
	}
	return c.Verb.On(counted(c.Expected, c.Place.Noun()))
}

// Missed counts the messages that the operator confirmed and the change has not dealt with.
func (c *changeView) Missed() uint64 { return c.Expected - min(c.Done, c.Expected) }

func (v *visit) viewOf(ch *change) *changeView {
	o, running := ch.spec, ch.running()
	view := &changeView{
		ID: ch.id, User: ch.user, Key: o.Key, Verb: verbs[o.Action], Place: o.place, Filter: o.filter, Ticked: o.ids != "",
		Expected: o.Expected, Done: ch.done.Load(), Rate: o.Rate, Began: ch.began, Took: time.Since(ch.began),
		State: ch.state(running), Running: running,
	}
	allowed := v.may(o.Action, o.place.Stream)
	if running {
		if view.MayStop = allowed && !ch.stopping.Load(); view.Done > 0 && view.Took > time.Second {
			view.Left = time.Duration(float64(view.Took) * float64(view.Missed()) / float64(view.Done))
		}
		return view
	}
	view.Took, view.Failure = ch.ended.Sub(ch.began), describe(ch.err)
	view.Unfinished, view.TooLate = view.Missed() > 0 && (ch.stopped || without(ch.err, isTooLate) != nil), isTooLate(ch.err)
	if allowed && view.Unfinished {
		rest := o.selection
		if rest.ids == "" {
			rest.filter.UpTo = o.end.within(o.filter)
		}
		view.Rest = v.links().confirm(rest, o.Action)
	}
	return view
}

func (ch *change) state(running bool) string {
	switch {
	case running && ch.stopping.Load():
		return "stopping"
	case running && ch.stalled.Load():
		return "stalled"
	case running:
		return "running"
	case ch.stopped:
		return "stopped"
	case isTooLate(ch.err), ch.err != nil && ch.done.Load() > 0:
		return "incomplete"
	case ch.err != nil:
		return "failed"
	}
	return "done"
}

// visibleChanges returns the changes to streams that the visitor may see, newest first.
func (v *visit) visibleChanges() (visible []*change) {
	for _, ch := range v.changes.newestFirst() {
		if v.may(ActionView, ch.spec.place.Stream) {
			visible = append(visible, ch)
		}
	}
	return visible
}

func (v *visit) findChange(id string) (*change, error) {
	for _, ch := range v.changes.newestFirst() {
		if ch.id == id && v.may(ActionView, ch.spec.place.Stream) {
			return ch, nil
		}
	}
	return nil, notFound("This process knows of no such change. If several serve the console, another may have it: reload the page. " +
		"If the process has restarted, the change ended with it, and what it had not reached is still in its queue.")
}

func (v *visit) showChanges() error {
	var views []*changeView
	for _, ch := range v.visibleChanges() {
		views = append(views, v.viewOf(ch))
	}
	render(v, "changes", page[[]*changeView]{frame: frame{Title: "Changes", Live: true}, Data: views})
	return nil
}

func (v *visit) showChange() error {
	ch, err := v.findChange(v.request.PathValue("change"))
	if err != nil {
		return err
	}
	view := v.viewOf(ch)
	v.incomplete = view.Running
	f := frame{Title: view.Title(), Owner: search{view.Place, view.Filter}.owner(), Live: view.Running}
	if view.Key == "" {
		f.Tab = view.Place.QueueTitle()
	}
	render(v, "change", page[*changeView]{frame: f, Data: view})
	return nil
}

func (v *visit) stopChange() error {
	ch, err := v.findChange(v.request.PathValue("change"))
	if err != nil {
		return err
	}
	if err := v.require(ch.spec.Action, ch.spec.place.Stream); err != nil {
		return err
	}
	if ch.running() && !ch.stopping.Swap(true) {
		v.log(slog.LevelInfo, "console: a change is asked to stop", ch, v.visitorAttrs()...)
		ch.stop()
	}
	select {
	case <-ch.over:
	case <-v.pageCtx.Done():
	}
	return v.redirect(v.links().Change(ch.id))
}
