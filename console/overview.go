package console

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// shownConsumers bounds each list of the overview.
const shownConsumers = 100

type overviewView struct {
	// Name is the part of a name that was searched for.
	Name            string
	Census, Checkup partState

	Totals    counts
	Consumers []overviewRow
	// More counts the consumers that are left out.
	More     int
	Findings []finding
	// Queues has the streams with dead letters, and Unread those that could not be read.
	Queues, Unread []streamCount
}

type overviewRow struct {
	consumerCount
	Problems int
	Unsafe   bool
	Trend    trend
}

// severity is 2 for a consumer that cannot be read or can lose messages, 1 for one with a problem or dead letters, and else 0.
func (r *overviewRow) severity() int {
	switch {
	case r.Failure != "", r.Unsafe:
		return 2
	case r.Problems > 0, r.Dead > 0:
		return 1
	}
	return 0
}

func worstFirst(a, b overviewRow) int {
	return cmp.Or(cmp.Compare(b.severity(), a.severity()), cmp.Compare(b.total(), a.total()), a.Place.compare(b.Place))
}

func (v *visit) showOverview() error {
	form := formReader{values: v.request.URL.Query()}
	view := &overviewView{Name: form.word("name")}
	if form.err != nil {
		return form.err
	}
	start(v, v.checkups, place{})
	all, found := read(v, v.census, struct{}{}), readBriefly(v, v.checkups, place{})
	view.Census, view.Checkup = all.partState, found.partState
	if all.Ready() {
		view.fill(all.Value, found.Value, func(p place) bool {
			return strings.Contains(strings.ToLower(p.String()), strings.ToLower(view.Name)) && v.may(ActionView, p.Stream)
		})
	}
	render(v, "overview", page[*overviewView]{frame: frame{Title: "Overview", Live: true}, Data: view})
	return nil
}

func (view *overviewView) fill(all *census, found checkup, shown func(place) bool) {
	view.fillConsumers(all, found, shown)
	for _, s := range all.streams {
		switch {
		case !shown(s.Place()) && !slices.ContainsFunc(view.Consumers, func(r overviewRow) bool { return r.Place.Stream == s.Name }):
		case s.Failure != "":
			view.Unread = append(view.Unread, s)
		case s.Dead > 0:
			view.Queues = append(view.Queues, s)
		}
	}
	slices.SortStableFunc(view.Queues, func(a, b streamCount) int { return cmp.Compare(b.Dead, a.Dead) })

	for _, p := range slices.SortedFunc(maps.Keys(found), place.compare) {
		if shown(p) {
			view.Findings = append(view.Findings, found[p])
		}
	}
	slices.SortStableFunc(view.Findings, func(a, b finding) int { return cmp.Compare(b.weight(), a.weight()) })
	view.Queues, view.Unread, view.Findings = first(view.Queues), first(view.Unread), first(view.Findings)
}

func (view *overviewView) fillConsumers(all *census, found checkup, shown func(place) bool) {
	for _, n := range all.consumers {
		if !shown(n.Place) {
			continue
		}
		f := found[n.Place]
		view.Consumers = append(view.Consumers, overviewRow{consumerCount: n, Problems: len(f.Problems), Unsafe: f.unsafe()})
		t := &view.Totals
		t.Undelivered, t.InFlight, t.Waiting, t.Dead = t.Undelivered+n.Undelivered, t.InFlight+n.InFlight, t.Waiting+n.Waiting, t.Dead+n.Dead
	}
	slices.SortFunc(view.Consumers, worstFirst)
	view.More, view.Consumers = max(len(view.Consumers)-shownConsumers, 0), first(view.Consumers)
	for i := range view.Consumers {
		r := &view.Consumers[i]
		r.Trend = trendOf(r.history, counts.total)
	}
}

// weight ranks a finding: the higher it is, the earlier the finding is listed.
func (f finding) weight() int {
	switch {
	case f.unsafe():
		return 2
	case len(f.Problems) > 0:
		return 1
	}
	return 0
}

func first[T any](list []T) []T { return list[:min(len(list), shownConsumers)] }
