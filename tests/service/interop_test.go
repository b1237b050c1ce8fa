package service_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/service"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func connectPeer(t *testing.T, url string) *nats.Conn {
	t.Helper()
	nc, err := nats.Connect(url, nats.Timeout(patience))
	require.NoError(t, err)
	t.Cleanup(nc.Close)
	return nc
}

// discover asks with nats.go, and decodes the reply into one of micro's types, which must know every field.
func discover[T micro.Ping | micro.Info | micro.Stats](t *testing.T, nc *nats.Conn, verb micro.Verb, id string) (value T) {
	t.Helper()
	subject, err := micro.ControlSubject(verb, "stock", id)
	require.NoError(t, err)
	reply, err := nc.Request(subject, nil, patience)
	require.NoError(t, err)
	decoder := json.NewDecoder(strings.NewReader(string(reply.Data)))
	decoder.DisallowUnknownFields()
	require.NoError(t, decoder.Decode(&value))
	return value
}

// twins starts the same service with this package and with micro, each on a server of its own.
// The endpoint level echoes, but for an empty request. The endpoint purge has no queue group.
func twins(t *testing.T) (ours *instance, oursURL string, theirs micro.Service, theirsURL string) {
	t.Helper()
	oursURL, theirsURL = startServer(t, "").URL(), startServer(t, "").URL()
	metadata := map[string]string{"region": "north"}

	level := func(_ context.Context, request *msg.Msg) (*msg.Msg, error) {
		if len(request.Data) == 0 {
			return nil, &service.Error{Code: 400, Description: "name a part", Header: request.Header, Data: []byte("bolts, nuts")}
		}
		return request, nil
	}
	data := func() any { return metadata }
	ours = serve(t, oursURL, service.Config{Version: "1.2.3-rc.1", Description: "Parts in stock", Metadata: metadata},
		service.Endpoint{Name: "level", Subject: "stock.level", Handler: level, Metadata: metadata, StatsData: data},
		service.Endpoint{Name: "purge", Group: service.Group{Prefix: "stock.admin", Queue: service.NoQueue}, Handler: echo, Metadata: metadata, StatsData: data})

	peer := connectPeer(t, theirsURL)
	theirs, err := micro.AddService(peer, micro.Config{
		Name: "stock", Version: "1.2.3-rc.1", Description: "Parts in stock", Metadata: metadata,
		StatsHandler: func(*micro.Endpoint) any { return metadata },
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, theirs.Stop()) })
	theirLevel := micro.HandlerFunc(func(request micro.Request) {
		header := micro.WithHeaders(request.Headers())
		switch string(request.Data()) {
		case "":
			assert.NoError(t, request.Error("400", "name a part", []byte("bolts, nuts"), header))
		case "unicorns":
			assert.NoError(t, request.Error("MYTHICAL", "no such part", nil))
		default:
			assert.NoError(t, request.Respond(request.Data(), header))
		}
	})
	require.NoError(t, theirs.AddEndpoint("level", theirLevel, micro.WithEndpointSubject("stock.level"), micro.WithEndpointMetadata(metadata)))
	admin := theirs.AddGroup("stock", micro.WithGroupQueueGroupDisabled()).AddGroup("admin")
	require.NoError(t, admin.AddEndpoint("purge", theirLevel, micro.WithEndpointMetadata(metadata)))
	require.NoError(t, peer.Flush())
	return ours, oursURL, theirs, theirsURL
}

func TestNATSGoSeesWhatItsOwnServiceWouldShow(t *testing.T) {
	t.Parallel()
	ours, oursURL, theirs, theirsURL := twins(t)
	toOurs, toTheirs := connectPeer(t, oursURL), connectPeer(t, theirsURL)
	for _, data := range []string{"bolts", ""} {
		request := &nats.Msg{Subject: "stock.level", Header: nats.Header{"Trace": {"7"}}, Data: []byte(data)}
		want, err := toTheirs.RequestMsg(request, patience)
		require.NoError(t, err)
		got, err := toOurs.RequestMsg(request, patience)
		require.NoError(t, err)
		assert.Equal(t, want.Header, got.Header)
		assert.Equal(t, want.Data, got.Data)
	}

	id := ours.Info().ID
	ping, info := discover[micro.Ping](t, toTheirs, micro.PingVerb, ""), theirs.Info()
	ping.ID, info.ID = id, id
	assert.Equal(t, ping, discover[micro.Ping](t, toOurs, micro.PingVerb, id))
	assert.Equal(t, info, discover[micro.Info](t, toOurs, micro.InfoVerb, id))

	testkit.Await(t, "micro's count, which follows its reply", func() bool { return theirs.Stats().Endpoints[0].NumRequests == 2 })
	stats, level := theirs.Stats(), ours.counts()
	assert.Positive(t, level.ProcessingTime)
	stats.ID, stats.Started = id, ours.Stats().Started
	stats.Endpoints[0].ProcessingTime, stats.Endpoints[0].AverageProcessingTime = level.ProcessingTime, level.ProcessingTime/2
	stats.Endpoints[0].LastError = "400: name a part" // micro leaves out the space.
	assert.Equal(t, stats, discover[micro.Stats](t, toOurs, micro.StatsVerb, id))
}

func TestAServiceOfNATSGoCanBeCalledAndDiscovered(t *testing.T) {
	t.Parallel()
	ours, _, theirs, url := twins(t)
	caller := connect(t, url)
	assert.Equal(t, "bolts", call(t, caller, "stock.level", "bolts"))
	assert.Equal(t, "service: error MYTHICAL: no such part", call(t, caller, "stock.level", "unicorns"))

	request := &msg.Msg{Subject: "stock.level"}
	request.Header.Set("Trace", "7")
	_, err := service.CheckReply(caller.RequestMsg(patient(t), request))
	var refusal *service.Error
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, 400, refusal.Code)
	assert.Equal(t, "name a part", refusal.Description)
	assert.Equal(t, "bolts, nuts", string(refusal.Data))
	assert.Equal(t, "7", refusal.Header.Get("Trace"))

	var info service.Info
	require.NoError(t, json.Unmarshal([]byte(call(t, caller, "$SRV.INFO", "")), &info))
	want := ours.Info()
	want.ID = theirs.Info().ID
	assert.Equal(t, want, info)

	testkit.Await(t, "micro's count, which follows its reply", func() bool { return theirs.Stats().Endpoints[0].NumRequests == 3 })
	var stats service.Stats
	require.NoError(t, json.Unmarshal([]byte(call(t, caller, "$SRV.STATS", "")), &stats))
	assert.EqualValues(t, 3, stats.Endpoints[0].NumRequests)
	assert.EqualValues(t, 2, stats.Endpoints[0].NumErrors)
	assert.JSONEq(t, `{"region":"north"}`, string(stats.Endpoints[0].Data))
}
