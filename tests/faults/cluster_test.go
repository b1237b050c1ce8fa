//go:build unix

package faults_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const unlimited = -1

// cluster is three server processes whose routes can be broken, and whose account can be filled.
type cluster struct {
	*natstest.Cluster
	t *testing.T
	// routes has a relay for each pair of servers.
	routes map[[2]*natstest.Server]*testkit.Proxy
	// blocks has the cluster block of each server's config.
	blocks map[*natstest.Server]string
}

func accountText(maxBytes int) string {
	return fmt.Sprintf("accounts { APP { jetstream { max_file: %d }, users: [{user: app, password: app}] } }\nno_auth_user: app\n", maxBytes)
}

// startCluster moves the routes behind relays once the cluster has formed. Each server dials the next,
// and advertises a port on which nobody listens, so that no route goes round a relay.
func startCluster(t *testing.T) *cluster {
	t.Helper()
	cfg := childServers(t)
	cfg.Text = accountText(unlimited)
	c := &cluster{natstest.StartCluster(t, cfg), t, map[[2]*natstest.Server]*testkit.Proxy{}, map[*natstest.Server]string{}}
	servers, deadPort := c.Servers(), natstest.ReservePort(t)
	for i, from := range servers {
		to := servers[(i+1)%len(servers)]
		relay := testkit.NewRelay(t, routeAddr(t, to))
		c.routes[[2]*natstest.Server{from, to}] = relay
		c.blocks[from] = fmt.Sprintf("cluster { name: natstest, listen: %q, advertise: \"127.0.0.1:%d\", routes: [%q] }",
			routeAddr(t, from), deadPort, relay.URL())
	}
	c.limitAccount(unlimited)
	require.NoError(t, c.WaitReady(t.Context()))
	return c
}

// monitorPage reads a page of a server's HTTP monitoring.
func monitorPage[T any](t *testing.T, s *natstest.Server, path string) (page T) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, strings.TrimSuffix(s.MonitorURL(), "/")+path, nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.NoError(t, json.NewDecoder(response.Body).Decode(&page))
	return page
}

func routeAddr(t *testing.T, s *natstest.Server) string {
	t.Helper()
	return fmt.Sprintf("127.0.0.1:%d", monitorPage[server.Varz](t, s, "/varz").Cluster.Port)
}

// replicasAgree fails if two replicas of a stream differ, which is the server's doing.
func (c *cluster) replicasAgree() error {
	states := map[string][]string{}
	for _, s := range c.Servers() {
		for _, account := range monitorPage[server.JSInfo](c.t, s, "/jsz?streams=true").AccountDetails {
			for _, stream := range account.Streams {
				states[stream.Name] = append(states[stream.Name], fmt.Sprintf("%d messages up to %d", stream.State.Msgs, stream.State.LastSeq))
			}
		}
	}
	var differences []error
	for name, replicas := range states {
		if slices.Min(replicas) != slices.Max(replicas) {
			differences = append(differences, fmt.Errorf("the replicas of %s have %q", name, replicas))
		}
	}
	return errors.Join(differences...)
}

func (c *cluster) limitAccount(maxBytes int) {
	for _, s := range c.Servers() {
		require.NoError(c.t, s.Reload(c.t.Context(), accountText(maxBytes)+c.blocks[s]))
	}
}

// routesOf returns the two relays between a server and the others.
func (c *cluster) routesOf(s *natstest.Server) (relays []*testkit.Proxy) {
	for _, from := range c.Servers() {
		for _, to := range c.Servers() {
			if relay := c.routes[[2]*natstest.Server{from, to}]; relay != nil && (from == s || to == s) {
				relays = append(relays, relay)
			}
		}
	}
	return relays
}

// routeAround returns the relay between the two other servers.
func (c *cluster) routeAround(s *natstest.Server) *testkit.Proxy {
	servers := c.Servers()
	i := slices.Index(servers, s)
	return c.routes[[2]*natstest.Server{servers[(i+1)%len(servers)], servers[(i+2)%len(servers)]}]
}
