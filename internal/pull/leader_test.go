package pull

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAQuietReplicatedConsumerIsAskedWhoLeads(t *testing.T) {
	heartbeatOverdue, silent := defaultHeartbeat+Grace, 2*defaultHeartbeat+Grace
	for name, row := range map[string]struct {
		replicated, held bool
		want             []time.Duration
	}{
		"one replica":               {held: true},
		"an open pull":              {replicated: true, want: []time.Duration{heartbeatOverdue}},
		"deliveries that were held": {replicated: true, held: true, want: []time.Duration{Grace, heartbeatOverdue}},
	} {
		m, r := pulling(t, Config{Limits: Limits{Replicated: row.replicated}}, 10)
		if row.held {
			m.Status(r.ID, "", countedBlock("409 Batch Completed", 0, 5), began)
		}
		var asked []time.Duration
		now := m.Deadline(began)
		for ; m.Tick(now) == (Outcome{AskLeader: true}); now = m.Deadline(now) {
			asked = append(asked, now.Sub(began))
			require.Less(t, len(asked), 10, name)
		}
		assert.Equal(t, row.want, asked, name)
		assert.Equal(t, silent, now.Sub(began), name)
	}
}

func TestPullsAreGivenUpOnlyIfTheyAreQuietAndOlderThanTheLeader(t *testing.T) {
	m, _ := pulling(t, Config{Limits: Limits{Replicated: true}}, 10)
	heard := began.Add(time.Millisecond)
	m.Arrived(10, "", heard)
	quiet := heard.Add(Grace)
	assert.Equal(t, Outcome{LeaderLost: true, Fence: true}, m.LeaderSince(began+1, quiet))
	assert.Zero(t, m.LeaderSince(began-1, quiet), "the pull has gone to this leader, which may be slow")
	assert.Zero(t, m.LeaderSince(began+1, quiet-1), "deliveries may be on their way")
}
