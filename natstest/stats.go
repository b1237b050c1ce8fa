package natstest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// Stats are a server's own statistics. Counts of events start at zero with each start of the
// server. A count that an older server does not keep is zero.
type Stats struct {
	// Clients is the number of open client connections.
	Clients int `json:"connections"`
	// Routes is the number of connections to other servers of the cluster: several to each.
	Routes int `json:"routes"`
	// Remotes is the number of other servers that the routes reach.
	Remotes int `json:"remotes"`
	// LeafNodes is the number of leaf node connections.
	LeafNodes int `json:"leafnodes"`
	// Subscriptions includes the server's own, so compare it with an earlier value.
	Subscriptions int `json:"subscriptions"`
	// StalledClients is how often a publisher was held back for a slow receiver.
	StalledClients int `json:"stalled_clients"`

	// SlowConsumers is how often a connection failed to take what was sent to it.
	SlowConsumers       int    `json:"slow_consumers"`
	SlowConsumersByKind ByKind `json:"slow_consumer_stats"`

	// StaleConnections is how many connections were closed for not answering pings.
	StaleConnections       int    `json:"stale_connections"`
	StaleConnectionsByKind ByKind `json:"stale_connection_stats"`
}

// ByKind splits a count by the kind of connection.
type ByKind struct {
	Clients  int `json:"clients"`
	Routes   int `json:"routes"`
	Gateways int `json:"gateways"`
	Leafs    int `json:"leafs"`
}

// Stats returns the server's statistics. Reading them does not change them.
func (s *Server) Stats(ctx context.Context) (Stats, error) {
	if !s.Running() {
		return Stats{}, ErrStopped
	}
	var stats Stats
	if err := s.get(ctx, "/varz", &stats); err != nil {
		return Stats{}, fmt.Errorf("natstest: statistics of %s: %w", s.name, err)
	}
	return stats, nil
}

// monitorClient keeps no idle connection, whose goroutines would look like a leak.
var monitorClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: waitTimeout}

// get decodes a page of the server's monitoring.
func (s *Server) get(ctx context.Context, path string, page any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.MonitorURL()+path, http.NoBody)
	if err != nil {
		return err
	}
	resp, err := monitorClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s of %s: %s", path, s.name, body)
	}
	return json.Unmarshal(body, page)
}
