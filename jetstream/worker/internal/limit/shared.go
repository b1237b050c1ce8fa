package limit

import (
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// turn is how long a worker keeps its permits while another can have none.
const turn = time.Second

// Shared is the state of one key's limits across workers, as the retry stream holds it. Its
// instants count from 1970 on the server's clock. Each worker changes only its own entry.
type Shared struct {
	// Workers are in the order in which they are served.
	Workers []Worker `json:"workers,omitempty"`
	// Next is the first start that nobody has reserved.
	Next clock.Instant `json:"next_ns,omitempty"`
	Breaker
}

// Worker is one worker's part in a key.
type Worker struct {
	ID string `json:"id"`
	// Held counts its permits, each for one call at a time, and Want how many it could use.
	Held int `json:"held,omitempty"`
	Want int `json:"want,omitempty"`
	// Probe says that the breaker's one probe is this worker's.
	Probe bool `json:"probe,omitempty"`
	// Since is when its turn began, and Until when the entry ends unless it is renewed.
	Since clock.Instant `json:"since_ns,omitempty"`
	Until clock.Instant `json:"until_ns"`
}

// Request is what a worker says of a key, and asks for.
type Request struct {
	// Running counts its calls, and Waiting how many more it would start.
	Running, Waiting int
	// Keep is how many permits it may use until it has the answer.
	Keep int
	// Starts is how many starts to reserve. Reserved says that it still has one.
	Starts   int
	Reserved bool
	// SlowCalls says that a call outlasts the time between two starts, so that each start needs a permit that is free now.
	SlowCalls bool
	// Probing says that its probe is running.
	Probing  bool
	Verdicts []Verdict
}

// Grant is the answer to a request.
type Grant struct {
	// Held is how many permits the worker has. It starts a call only while fewer than Usable run.
	Held, Usable int
	// Starts are reserved from the instant From on.
	Starts int
	From   clock.Instant
	Breaker
	MayProbe bool
	// Listed says that the worker has an entry, which lasts until Until. Without one, Until is a lease away.
	Listed bool
	Until  clock.Instant
	// Changes are those of the request's verdicts that have changed the breaker.
	Changes []Verdict
}

// Apply serves the request of a worker, whose entry lasts for a lease.
func (s *Shared) Apply(r *Rules, id string, req *Request, lease time.Duration, now clock.Instant) (g Grant) {
	s.Workers = slices.DeleteFunc(s.Workers, func(w Worker) bool { return w.Until <= now })
	for i := range req.Verdicts {
		if s.Record(r, &req.Verdicts[i], now) {
			g.Changes = append(g.Changes, req.Verdicts[i])
		}
	}
	othersProbe := slices.ContainsFunc(s.Workers, func(w Worker) bool { return w.Probe && w.ID != id })
	g.Breaker, g.MayProbe = s.Breaker, s.IsOpen() && s.OpenUntil <= now && req.Waiting > 0 && !req.Probing && !othersProbe
	waiting := req.Waiting
	if g.MayProbe {
		waiting = 1
	} else if s.IsOpen() {
		waiting = 0
	}

	own := s.enter(id, now)
	own.Want, own.Probe = min(req.Running+waiting, r.Concurrency), g.MayProbe || req.Probing
	if own.Until.Sub(now) < lease*3/4 {
		own.Until = now.Add(lease)
	}
	g.Until, g.Listed = own.Until, own.Probe
	hasTurn := r.Concurrency == 0 || s.deal(r, id, req, &g, now)
	if hasTurn && r.Interval > 0 && req.Starts > 0 && waiting > 0 {
		if g.Starts, g.From = req.Starts, max(s.Next, now); s.IsOpen() {
			g.Starts = 1
		}
		if req.SlowCalls && r.Concurrency > 0 {
			g.Starts = min(g.Starts, max(g.Usable-req.Running, 0))
		}
	}
	if g.Starts > 0 {
		s.Next = g.From.Add(time.Duration(g.Starts) * r.Interval)
	}
	if !g.Listed {
		s.Workers = slices.DeleteFunc(s.Workers, func(w Worker) bool { return w.ID == id })
	}
	return g
}

func (s *Shared) index(id string) int {
	return slices.IndexFunc(s.Workers, func(w Worker) bool { return w.ID == id })
}

func (s *Shared) enter(id string, now clock.Instant) *Worker {
	if s.index(id) < 0 {
		s.Workers = append(s.Workers, Worker{ID: id, Since: now})
	}
	return &s.Workers[s.index(id)]
}

// deal gives a worker its fair share of the permits, as far as the others have let go of
// theirs. It reports whether that is at least one.
func (s *Shared) deal(r *Rules, id string, req *Request, g *Grant, now clock.Instant) bool {
	i, wanting, free := s.index(id), 0, r.Concurrency
	for _, w := range s.Workers {
		if wanting += min(w.Want, 1); w.ID != id {
			free -= w.Held
		}
	}
	if own := s.Workers[i]; own.Held > 0 && wanting > r.Concurrency && now.Sub(own.Since) >= turn {
		own.Since = now
		s.Workers = append(slices.Delete(s.Workers, i, i+1), own)
		i = len(s.Workers) - 1
	}
	own, share := &s.Workers[i], max(min(s.shares(r.Concurrency)[i], free), 0)
	if g.Usable = share; req.Reserved {
		g.Usable = max(share, min(req.Keep, free, 1)) // Or the reserved start would be wasted.
	}
	if g.Held = max(g.Usable, req.Keep); own.Held == 0 && g.Held > 0 {
		own.Since = now
	}
	own.Held, g.Listed = g.Held, g.Listed || g.Held > 0 || own.Want > 0
	return share > 0
}

// shares divides permits evenly, up to what each worker wants. The first in line get the remainder.
func (s *Shared) shares(permits int) []int {
	given := make([]int, len(s.Workers))
	for left := -1; permits != left; {
		left = permits
		each := max(permits/len(s.Workers), 1)
		for i, w := range s.Workers {
			more := max(min(each, w.Want-given[i], permits), 0)
			given[i], permits = given[i]+more, permits-more
		}
	}
	return given
}

// KeepUntil returns until when the state matters.
func (s *Shared) KeepUntil(now clock.Instant) clock.Instant {
	until := max(s.Next, s.Breaker.KeepUntil(now))
	for _, w := range s.Workers {
		until = max(until, w.Until)
	}
	return until
}
