package console

import (
	"context"
	"crypto/rand"
	"net/http"
	"time"

	"github.com/reprise-go/reprise/jetstream/retries"
)

// A replay sends defaultRate letters a second, unless the operator chooses another rate, up to
// fastestRate.
const defaultRate, fastestRate = 100, 1_000_000

// count is what a selection matched at one moment. The confirmed action affects no message after
// its End.
type count struct {
	summary
	// counted is the selection, narrowed if need be so that it does not match more messages as time
	// passes.
	counted selection
	// For a selection by IDs, Rows has the messages, and Missing counts the IDs that were not
	// found.
	Rows    []row
	Missing int
}

func (c *console) countSelection(ctx context.Context, s selection) (*count, error) {
	if s.ids == "" {
		return c.countMatching(ctx, s)
	}
	q, err := c.openQueue(ctx, s.place)
	if err != nil {
		return nil, err
	}
	n := &count{counted: s}
	if n.End, err = c.stateOf(ctx, q); err != nil {
		return nil, err
	}
	return n, n.addEach(ctx, q, s.ids.all())
}

func (c *console) countMatching(ctx context.Context, s selection) (*count, error) {
	// A retry of an ordered key becomes "set aside" when it falls due, and keeps its ID. So a
	// filter on that state needs a bound on the due time, or it would match more later.
	if now := time.Now().UTC().Truncate(time.Millisecond); s.filter.State == retries.SetAside && (s.filter.Until.IsZero() || s.filter.Until.After(now)) {
		if s.filter.Until = now; !s.filter.From.Before(now) {
			return new(count), nil
		}
	}
	matching, err := c.summarize(ctx, s.search)
	return &count{summary: matching, counted: s}, err
}

func (n *count) addEach(ctx context.Context, q queue, ids []uint64) error {
	for _, id := range ids {
		switch m, err := q.get(ctx, id); {
		case isMessageGone(err), err == nil && id > n.End.LastID:
			n.Missing++
		case isUnreadable(err):
			n.Unreadable = describe(err)
		case err != nil:
			return err
		default:
			n.Rows = append(n.Rows, rowOf(m))
			n.Total++
		}
	}
	return nil
}

// confirmView is the page that asks for confirmation of an action.
type confirmView struct {
	Verb   verb
	Filter filter
	Ticked bool
	Count  part[*count]
	// Post is the URL that the form is sent to. The selection is in this URL, because a browser
	// would alter a line break or a control character in a hidden field.
	Post string
	// ID is the ID that the change will get, so that a form that is sent twice starts only one
	// change.
	ID string
	// Instead offers republish in place of replay, or the reverse, if the visitor is allowed that
	// action.
	Instead     verb
	InsteadLink string

	DefaultRate, FastestRate int
}

func (v *visit) showConfirmation() error {
	action, err := v.chosenAction(messageActions(v.place))
	if err != nil {
		return err
	}
	s, err := parseSelection(v.place, v.request.URL.Query())
	if err != nil {
		return err
	}
	view := &confirmView{
		Verb: verbs[action], Filter: s.filter, Ticked: s.ids != "", Count: read(v, v.counts, s), ID: rand.Text(),
		DefaultRate: defaultRate, FastestRate: fastestRate,
	}
	if isGone(view.Count.err) {
		return view.Count.err
	}
	if other := map[Action]Action{ActionReplay: ActionRepublish, ActionRepublish: ActionReplay}[action]; other != "" && v.may(other, v.place.Stream) {
		view.Instead, view.InsteadLink = verbs[other], v.links().confirm(s, other)
	}
	if view.Count.Ready() {
		view.Post = withQuery(v.links().Queue(v.place), view.Count.Value.counted.values())
	}
	// Once the count is ready the page stops refreshing, so that the operator confirms exactly what
	// was shown.
	render(v, "confirm", page[*confirmView]{
		frame: frame{Title: view.Verb.Label, Owner: s.owner(), Tab: v.place.QueueTitle(), Live: !view.Count.Ready()},
		Data:  view,
	})
	return nil
}

// changeMessages handles the form of a confirmation page, and starts the action.
func (v *visit) changeMessages() error {
	action, err := v.chosenAction(messageActions(v.place))
	if err != nil {
		return err
	}
	s, err := parseSelection(v.place, v.request.URL.Query())
	if err != nil {
		return err
	}
	form := formReader{values: v.request.PostForm}
	o := &changeSpec{
		Action: action, selection: s, Expected: form.number("count"),
		end: queueEnd{form.number("last"), int64(form.number("created"))},
	}
	if verbs[action].HasRate() {
		if o.Rate = form.number("rate"); o.Rate == 0 || o.Rate > fastestRate {
			form.fail("The rate must be from 1 to %d a second.", fastestRate)
		}
	}
	id := form.word("change")
	if o.Expected == 0 || o.end.LastID == 0 || o.end.Created == 0 || !isChangeID(id) {
		form.fail("A change must come from the page that counts the messages and asks first.")
	}
	if form.err != nil {
		return form.err
	}
	if _, err := v.begin(id, o); err != nil {
		return err
	}
	return v.redirect(v.links().Change(id))
}

var errQueueReplaced = &refusalError{
	http.StatusConflict, "The queue has been replaced",
	"The queue has been deleted since the messages were counted, so nothing more was changed.",
}
