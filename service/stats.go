package service

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Stats are the statistics of an instance of a service. The reply to STATS is their JSON, with a
// type field added.
type Stats struct {
	Identity
	// Started is when Run began, or when the statistics were last reset, in UTC.
	Started time.Time `json:"started"`
	// Endpoints are in the order in which they were added.
	Endpoints []EndpointStats `json:"endpoints"`
}

// EndpointStats are the statistics of an endpoint.
type EndpointStats struct {
	// Name, Subject and Queue are as in [EndpointInfo].
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Queue   string `json:"queue_group"`
	// NumRequests counts the requests that are finished, with or without an error.
	NumRequests uint64 `json:"num_requests"`
	// NumErrors counts those that ended in an error, and also the requests that were dropped.
	NumErrors uint64 `json:"num_errors"`
	// LastError is the last error as its caller saw it. It has none of the details that go only to
	// the log.
	LastError string `json:"last_error"`
	// ProcessingTime is the total time in the handler, and AverageProcessingTime that of one request.
	ProcessingTime        time.Duration `json:"processing_time"`
	AverageProcessingTime time.Duration `json:"average_processing_time"`
	// Data is the result of [Endpoint.StatsData].
	Data json.RawMessage `json:"data,omitempty"`
}

// Stats returns what the service replies to STATS.
func (s *Service) Stats() Stats {
	s.mu.Lock()
	endpoints := slices.Clone(s.endpoints)
	stats := Stats{Identity: s.identity(), Started: s.started, Endpoints: make([]EndpointStats, len(endpoints))}
	for i, e := range endpoints {
		stats.Endpoints[i] = e.stats()
	}
	s.mu.Unlock()

	// Call StatsData without the lock, so that it may call the service's methods.
	for i, e := range endpoints {
		if e.StatsData == nil {
			continue
		}
		var err error
		if stats.Endpoints[i].Data, err = json.Marshal(e.StatsData()); err != nil {
			s.cfg.Logger.Error("reprise: the result of StatsData cannot be encoded", "endpoint", e.Name, "error", err)
		}
	}
	return stats
}

// ResetStats sets the counts of every endpoint to zero, and Started to now.
func (s *Service) ResetStats() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.started = time.Now().UTC()
	for _, e := range s.endpoints {
		e.counter.reset(e.dropped())
	}
}

func (e *endpoint) stats() EndpointStats {
	stats := e.counter.read(e.dropped())
	stats.Name, stats.Subject, stats.Queue = e.Name, e.Subject, e.Queue
	return stats
}

// dropped returns how many requests the endpoint's subscription has ever dropped.
func (e *endpoint) dropped() uint64 {
	if sub := e.sub.Load(); sub != nil {
		return sub.Stats().Dropped
	}
	return 0
}

// A counter keeps the counts of one endpoint.
type counter struct {
	mu      sync.Mutex
	counts  EndpointStats
	dropped uint64 // How many of the subscription's drops have been counted, or reset.
}

// addRequest counts a finished request, and the error that it ended in unless that is nil.
func (c *counter) addRequest(took time.Duration, shown *Error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts.NumRequests++
	c.counts.ProcessingTime += took
	if shown != nil {
		c.noteError(shown)
	}
}

// addError counts the error of a request that has been counted as a success.
func (c *counter) addError(shown *Error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.noteError(shown)
}

// maxLastError keeps one long description from making the reply to STATS too large to send.
const maxLastError = 512

func (c *counter) noteError(shown *Error) {
	c.counts.NumErrors++
	c.counts.LastError = fmt.Sprintf("%.*s", maxLastError, shown.summary())
}

// read returns the counts, given how many requests the subscription has dropped by now.
func (c *counter) read(dropped uint64) EndpointStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	if dropped > c.dropped {
		c.counts.NumErrors += dropped - c.dropped
		c.counts.LastError = "requests were dropped, since too many were waiting"
		c.dropped = dropped
	}
	counts := c.counts
	if counts.NumRequests > 0 {
		counts.AverageProcessingTime = counts.ProcessingTime / time.Duration(counts.NumRequests)
	}
	return counts
}

func (c *counter) reset(dropped uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts, c.dropped = EndpointStats{}, dropped
}
