package console

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/console/internal/chart"
)

// consumerState is a consumer's counts, and the settings that explain them.
type consumerState struct {
	counts
	Filters       []string
	AckWait       time.Duration
	MaxAckPending int
	OpenPulls     int
}

func (c *console) readConsumer(ctx context.Context, p place) (*consumerState, error) {
	dead, err := c.deadOf(ctx, p.Stream)
	if err != nil {
		return nil, err
	}
	ctx, cancel := c.withRequestTimeout(ctx)
	defer cancel()
	consumer, err := c.openConsumer(ctx, p)
	if err != nil {
		return nil, err
	}
	info := consumer.CachedInfo()
	s := &consumerState{Filters: info.Config.FilterSubjects, AckWait: info.Config.AckWait, MaxAckPending: info.Config.MaxAckPending, OpenPulls: info.NumWaiting}
	if info.Config.FilterSubject != "" {
		s.Filters = []string{info.Config.FilterSubject}
	}
	s.counts, err = readCounts(ctx, consumer, dead[p.Consumer])
	return s, err
}

type consumerView struct {
	State   part[*consumerState]
	Backlog backlogChart
	Due     part[*dueTimes]
	Keys    part[heldKeys]
	Finding part[finding]

	Controls keyControls
	// Change is the change of a key that redirected to this page, or nil. UnknownChange is true if
	// this process does not know that change.
	Change        *changeView
	UnknownChange bool
}

func (v *visit) showConsumer() error {
	start(v, v.consumers, v.place)
	start(v, v.census, struct{}{})
	start(v, v.heldKeys, v.place)
	start(v, v.dueTimes, v.place)
	start(v, v.checkups, v.place)

	view := &consumerView{Controls: v.keyControls()}
	id := v.request.Form.Get("change")
	if ch, err := v.findChange(id); err != nil {
		view.UnknownChange = id != ""
	} else if ch.spec.place == v.place && ch.spec.Key != "" {
		view.Change = v.viewOf(ch)
		v.incomplete = view.Change.Running
	}
	if view.State = read(v, v.consumers, v.place); isGone(view.State.err) {
		return view.State.err
	}
	view.Backlog = backlogChartOf(read(v, v.census, struct{}{}).Value.historyOf(v.place))
	view.Keys, view.Due = read(v, v.heldKeys, v.place), read(v, v.dueTimes, v.place)
	found := readBriefly(v, v.checkups, v.place)
	view.Finding = part[finding]{found.Value[v.place], found.partState}

	render(v, "consumer", page[*consumerView]{frame: frame{Title: v.place.Consumer, Owner: v.place, Tab: "Summary", Live: true}, Data: view})
	return nil
}

// backlogChart is a consumer's counts over time. Each count has its own scale, since one may be a
// million times another.
type backlogChart struct {
	Undelivered, InFlight, Waiting, Dead trend
	// Span is the time that the chart covers, or 0 while there are too few samples to draw.
	Span time.Duration
}

// trend is one line, and the value at the upper edge of its image.
type trend struct {
	Points string
	Top    uint64
}

func trendOf(history []chart.Sample[counts], series func(counts) uint64) trend {
	top := chart.Ceiling(chart.Highest(history, series))
	return trend{chart.Points(history, series, top), top}
}

func backlogChartOf(history []chart.Sample[counts]) backlogChart {
	if len(history) < 2 {
		return backlogChart{}
	}
	return backlogChart{
		Undelivered: trendOf(history, func(n counts) uint64 { return n.Undelivered }),
		InFlight:    trendOf(history, func(n counts) uint64 { return n.InFlight }),
		Waiting:     trendOf(history, func(n counts) uint64 { return n.Waiting }),
		Dead:        trendOf(history, func(n counts) uint64 { return n.Dead }),
		Span:        history[len(history)-1].At.Sub(history[0].At),
	}
}
