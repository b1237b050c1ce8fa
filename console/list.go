package console

import (
	"net/http"
	"net/url"

	"github.com/reprise-go/reprise/console/internal/chart"
	"github.com/reprise-go/reprise/jetstream/retries"
)

// listView is the page of a queue: its filter, its causes, and one page of its messages.
type listView struct {
	Filter filter
	// Typed has the filter's fields as they were sent. Fault says what is wrong with them, if
	// anything.
	Typed url.Values
	Fault string
	Chips []chip

	Summary part[summary]
	// Leading has the causes that are shown at first, and Further those that are shown on request.
	Leading, Further []causeRow
	Page             part[*listPage]
	// Consumer is read only for a list of retries.
	Consumer part[*consumerState]

	// First, Previous and Next are links, or empty.
	First, Previous, Next string
	Buttons               []verb
	States                []retries.State
}

// causeRow is a cause as a list shows it.
type causeRow struct {
	cause
	// Share is its count as a percentage of the largest cause's count.
	Share float64
	// Search links to the list of its messages, and Sample to the newest of them.
	Search, Sample string
	Buttons        []linkButton
}

// linkButton is a button that leads to the confirmation page of an action.
type linkButton struct {
	verb
	Link string
}

// chip is one term of a filter, with a link to the list without it.
type chip struct {
	term
	Without string
}

func (v *visit) showList() error {
	view := &listView{Typed: v.request.URL.Query(), States: retryStates, Buttons: v.buttons()}
	query, err := parsePageQuery(v.place, view.Typed)
	if view.Filter = query.filter; err != nil {
		view.Fault, v.status = refusalOf(err).Detail, http.StatusBadRequest
		v.renderList(view)
		return nil
	}
	start(v, v.pages, query)
	start(v, v.summaries, query.search)
	if !v.place.HasLetters() {
		view.Consumer = read(v, v.consumers, v.place)
	}
	if view.Page = read(v, v.pages, query); isGone(view.Page.err) {
		return view.Page.err
	}
	view.Summary = read(v, v.summaries, query.search)
	view.link(v.links(), query)
	if view.Summary.Ready() {
		view.addCauses(v.links(), query.search)
	}
	v.renderList(view)
	return nil
}

func (v *visit) renderList(view *listView) {
	// Show each value in its canonical form, because a browser's time field accepts only one
	// format.
	for _, t := range view.Filter.Terms() {
		view.Typed.Set(t.Name, t.Value)
	}
	owner := v.place
	if view.Fault == "" {
		owner = search{v.place, view.Filter}.owner()
	}
	render(v, "list", page[*listView]{
		frame: frame{Title: v.place.QueueTitle(), Owner: owner, Tab: v.place.QueueTitle(), Live: view.Fault == ""},
		Data:  view,
	})
}

func parsePageQuery(p place, values url.Values) (pageQuery, error) {
	f, err := parseFilter(p, values)
	r := formReader{values: values, err: err}
	query := pageQuery{search{p, f}, r.number("below"), r.number("above")}
	if query.below != 0 && query.above != 0 {
		r.fail(`A page lies "below" an ID or "above" one, and not both.`)
	}
	return query, r.err
}

// link fills in the links for paging, and for removing a part of the filter.
func (view *listView) link(l links, query pageQuery) {
	for _, t := range query.filter.Terms() {
		rest := query.filter.values()
		rest.Del(t.Name)
		view.Chips = append(view.Chips, chip{t, withQuery(l.Queue(query.place), rest)})
	}
	if query.below != 0 || query.above != 0 {
		view.First = l.Search(query.place, query.filter)
	}
	if !view.Page.Ready() {
		return
	}
	beyond := func(side string, id uint64) string {
		if id == 0 {
			return ""
		}
		values := query.filter.values()
		values.Set(side, numberField(id))
		return withQuery(l.Queue(query.place), values)
	}
	view.Previous, view.Next = beyond("below", view.Page.Value.lowest), beyond("above", view.Page.Value.highest)
	if query.place.HasLetters() {
		view.Previous, view.Next = view.Next, view.Previous
	}
}

func (view *listView) addCauses(l links, s search) {
	causes := view.Summary.Value.Causes
	var rows []causeRow
	for _, c := range causes {
		s.filter.Cause = c.Cause
		r := causeRow{
			cause: c, Share: chart.Share(uint64(c.Count), uint64(causes[0].Count)),
			Search: l.Search(s.place, s.filter), Sample: l.Message(s.place, c.SampleID),
		}
		for _, button := range view.Buttons {
			r.Buttons = append(r.Buttons, linkButton{button, l.Confirm(s.place, s.filter, button.Action)})
		}
		rows = append(rows, r)
	}
	leading := min(len(rows), leadingCauses)
	view.Leading, view.Further = rows[:leading], rows[leading:]
}
