package retrystore

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
)

func TestHoldTellsWhatWasDeliveredFromWhatWasDeleted(t *testing.T) {
	f, ctx := start(t, 0), t.Context()
	fetch := func(maxWait time.Duration) int {
		batch, err := f.due.Fetch(ctx, 1, &jetstream.FetchOptions{MaxWait: maxWait})
		require.NoError(t, err)
		return len(batch)
	}
	for sequence := range 3 {
		require.NoError(t, f.Enqueue(ctx, record(sequence, 10), "", nil))
	}
	require.Equal(t, 1, fetch(patience))

	hold, err := f.HoldDue(ctx)
	require.NoError(t, err)
	require.NoError(t, f.Remove(ctx, &Waiting{Sequence: 2}))
	assert.Zero(t, fetch(10*tick))
	delivered, err := hold.End(ctx)
	require.NoError(t, err)
	assert.EqualValues(t, 1, delivered)
	info, err := f.due.Info(ctx)
	require.NoError(t, err)
	assert.False(t, info.Paused)
}

func TestHoldCannotTellWhatAConsumerThatIsMadeAnewHasDelivered(t *testing.T) {
	f, ctx := start(t, 0), t.Context()
	require.NoError(t, f.Enqueue(ctx, record(1, 10), "", nil))
	hold, err := f.HoldDue(ctx)
	require.NoError(t, err)
	require.NoError(t, f.js.DeleteConsumer(ctx, f.Name(), f.due.Name()))
	_, err = f.OpenDue(ctx, new(jetstream.ConsumerConfig))
	require.NoError(t, err)
	delivered, _ := hold.End(ctx)
	assert.Equal(t, uint64(math.MaxUint64), delivered)
}

func TestWhichServersAreUpToDate(t *testing.T) {
	type peers = []jetstream.PeerInfo
	current, lagging := jetstream.PeerInfo{Name: "b", Current: true}, jetstream.PeerInfo{Name: "c", Lag: 1}
	silent := func(name string) jetstream.PeerInfo {
		return jetstream.PeerInfo{Name: name, Current: true, Active: 3 * time.Second}
	}
	for name, tc := range map[string]struct {
		cluster *jetstream.ClusterInfo
		want    string
	}{
		"one lags":              {&jetstream.ClusterInfo{Leader: "a", Replicas: peers{current, lagging}}, "ab"},
		"one is silent":         {&jetstream.ClusterInfo{Leader: "a", Replicas: peers{current, silent("c")}}, "abc"},
		"one was never seen":    {&jetstream.ClusterInfo{Leader: "a", Replicas: peers{silent("b"), {Name: "c", Offline: true}}}, ""},
		"the leader is cut off": {&jetstream.ClusterInfo{Leader: "a", Replicas: peers{silent("b"), silent("c")}}, ""},
		"two of five":           {&jetstream.ClusterInfo{Leader: "a", Replicas: peers{current, silent("c"), silent("d"), silent("e")}}, ""},
		"an election":           {&jetstream.ClusterInfo{Replicas: peers{current, lagging}}, ""},
		"no word of a cluster":  {nil, ""},
	} {
		var got string
		for _, server := range []string{"a", "b", "c"} {
			if isUpToDate(server, tc.cluster) {
				got += server
			}
		}
		assert.Equal(t, tc.want, got, name)
	}
}
