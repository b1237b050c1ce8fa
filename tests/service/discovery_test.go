package service_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/service"
)

func TestEachVerbAnswersAtThreeLevels(t *testing.T) {
	t.Parallel()
	url := startServer(t, "").URL()
	first, second := serve(t, url, service.Config{}), serve(t, url, service.Config{})
	other, moved := serve(t, url, service.Config{Name: "billing"}), serve(t, url, service.Config{DiscoveryPrefix: "shop.Srv"})
	caller := connect(t, url)

	want := map[*reprise.Subscription][]*instance{}
	for _, verb := range []string{"PING", "INFO", "STATS"} {
		want[send(t, caller, "$SRV."+verb, "")] = []*instance{first, second, other}
		want[send(t, caller, "$SRV."+verb+".stock", "")] = []*instance{first, second}
		want[send(t, caller, "$SRV."+verb+".stock."+second.Info().ID, "")] = []*instance{second}
		want[send(t, caller, "shop.Srv."+verb, "")] = []*instance{moved}
	}
	for _, in := range []*instance{first, second, other, moved} {
		in.stop()
		require.NoError(t, in.result())
	}
	require.NoError(t, caller.Flush(patient(t)))

	for replies, instances := range want {
		var got, expected []service.Identity
		for _, reply := range next(t, replies, replies.Stats().PendingMessages) {
			var identity service.Identity
			require.NoError(t, json.Unmarshal([]byte(reply), &identity))
			got = append(got, identity)
		}
		for _, in := range instances {
			expected = append(expected, in.Info().Identity)
		}
		assert.ElementsMatch(t, expected, got)
	}
}

func TestStatisticsCanBeReset(t *testing.T) {
	t.Parallel()
	in, caller := serveOne(t, service.Config{}, service.Endpoint{Name: "level", Handler: echo})
	call(t, caller, "level", "")
	before := in.Stats()
	require.EqualValues(t, 1, before.Endpoints[0].NumRequests)
	in.ResetStats()
	assert.Equal(t, service.EndpointStats{Name: "level", Subject: "level", Queue: "q"}, in.counts())
	assert.True(t, in.Stats().Started.After(before.Started))
}

func TestFaultyStatsDataHarmsNothingElse(t *testing.T) {
	t.Parallel()
	in, caller := serveOne(t, service.Config{}, service.Endpoint{Name: "level", Handler: echo, StatsData: func() any { return make(chan int) }})
	assert.Contains(t, call(t, caller, "$SRV.STATS", ""), `"average_processing_time":0}`)
	assert.Contains(t, in.log.String(), "StatsData cannot be encoded")

	require.NoError(t, in.Add(patient(t), service.Endpoint{Name: "audit", Handler: echo, StatsData: func() any { panic(in.Info().Name) }}))
	assert.Equal(t, "service: error 500: internal error", call(t, caller, "$SRV.STATS", ""))
	assert.Contains(t, in.log.String(), "panic=stock")
	assert.Equal(t, "17", call(t, caller, "audit", "17"))
}
