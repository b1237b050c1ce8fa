package limit

import (
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// permitTurn is how long a worker keeps its permits while there are too few for every worker to have one.
const permitTurn = time.Second

// Shared is the state of one key's limits across workers, as it is stored in the retry stream. Its instants count
// from 1970 on the server's clock. A worker changes only its own entry, and removes those that have expired.
type Shared struct {
	// Workers are in the order in which they get permits.
	Workers []Worker `json:"workers,omitempty"`
	// Next is the instant of the first start that no worker has reserved.
	Next clock.Instant `json:"next_ns,omitempty"`
	Breaker
}

// Worker is one worker's entry in the shared state of a key.
type Worker struct {
	ID string `json:"id"`
	// Held counts the worker's permits, and Want how many it could use. A permit allows one call at a time.
	Held int `json:"held,omitempty"`
	Want int `json:"want,omitempty"`
	// Probe says that the breaker's one probe is this worker's.
	Probe bool `json:"probe,omitempty"`
	// Since is when the worker's turn with its permits began. Until is when the entry
	// expires unless it is renewed.
	Since clock.Instant `json:"since_ns,omitempty"`
	Until clock.Instant `json:"until_ns"`
}

// Request is what a worker reports about a key, and what it asks for.
type Request struct {
	// Running counts the worker's calls for the key, and Waiting how many more it would start.
	Running, Waiting int
	// Keep is how many permits the worker may go on using until it has the answer, so they must stay its own.
	Keep int
	// Starts is how many starts of the rate to reserve. Reserved says that the worker still has an unused one.
	Starts   int
	Reserved bool
	// Lead is how long the grant will take to reach the worker. A start before then would be wasted.
	Lead time.Duration
	// SlowCalls says that a call takes longer than the interval between two starts. Each start then
	// needs a permit that is free now.
	SlowCalls bool
	// Probing says that the worker's probe is running.
	Probing bool
	// Verdicts are those of the calls that have ended since the worker's last request.
	Verdicts []Verdict
}

// Grant is the answer to a request.
type Grant struct {
	// Held is how many permits the worker has. It may start a call only while fewer than Usable are running.
	Held, Usable int
	// Starts is how many starts are reserved for the worker. The first is at From, and the
	// others follow at the rate.
	Starts int
	From   clock.Instant
	// NextBefore and NextAfter are the record's Next before and after the request. If NextBefore is not
	// the NextAfter of the worker's last grant, another worker has reserved starts in between.
	NextBefore, NextAfter clock.Instant
	Breaker
	// MayProbe says that the worker may start the open breaker's probe.
	MayProbe bool
	// HasEntry says that the shared state has an entry for the worker. Until is when the grant ends:
	// with that entry, or after one lease if there is none.
	HasEntry bool
	Until    clock.Instant
	// Changes are those of the request's verdicts that have changed the breaker.
	Changes []Verdict
}

// Apply updates the state with the request of the worker id, and returns what that worker is granted.
// The worker's entry expires after lease, unless a later request renews it.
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
	g.Until, g.HasEntry = own.Until, own.Probe
	hasTurn := r.Concurrency == 0 || s.assignPermits(r, id, req, &g, now)
	if hasTurn && r.Interval > 0 && req.Starts > 0 && waiting > 0 {
		if g.Starts, g.From = req.Starts, max(s.Next, now.Add(req.Lead)); s.IsOpen() {
			g.Starts = 1
		}
		if req.SlowCalls && r.Concurrency > 0 {
			g.Starts = min(g.Starts, max(g.Usable-req.Running, 0))
		}
	}
	if g.NextBefore = s.Next; g.Starts > 0 {
		s.Next = g.From.Add(time.Duration(g.Starts) * r.Interval)
	}
	g.NextAfter = s.Next
	if !g.HasEntry {
		s.Workers = slices.DeleteFunc(s.Workers, func(w Worker) bool { return w.ID == id })
	}
	return g
}

func (s *Shared) index(id string) int {
	return slices.IndexFunc(s.Workers, func(w Worker) bool { return w.ID == id })
}

// enter returns a worker's entry, which it adds if there is none.
func (s *Shared) enter(id string, now clock.Instant) *Worker {
	if s.index(id) < 0 {
		s.Workers = append(s.Workers, Worker{ID: id, Since: now})
	}
	return &s.Workers[s.index(id)]
}

// assignPermits gives a worker its fair share of the permits, as far as the other workers have given
// theirs back. It reports whether the worker gets at least one.
func (s *Shared) assignPermits(r *Rules, id string, req *Request, g *Grant, now clock.Instant) bool {
	i, wanting, free := s.index(id), 0, r.Concurrency
	for _, w := range s.Workers {
		if wanting += min(w.Want, 1); w.ID != id {
			free -= w.Held
		}
	}
	// There are more workers than permits, and this one's turn is over: it goes to the back of the line.
	if own := s.Workers[i]; own.Held > 0 && wanting > r.Concurrency && now.Sub(own.Since) >= permitTurn {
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
	own.Held, g.HasEntry = g.Held, g.HasEntry || g.Held > 0 || own.Want > 0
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

// KeepUntil returns until when the state must stay stored.
func (s *Shared) KeepUntil(now clock.Instant) clock.Instant {
	until := max(s.Next, s.Breaker.KeepUntil(now))
	for _, w := range s.Workers {
		until = max(until, w.Until)
	}
	return until
}
