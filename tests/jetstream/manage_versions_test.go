package jetstream_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
)

// scriptedAPI answers JetStream requests as a server of another version would.
type scriptedAPI struct {
	js *jetstream.Client

	mu       sync.Mutex
	requests map[string]string // The last body, by endpoint.
}

func scriptAPI(t *testing.T, answer func(endpoint, body string) string) *scriptedAPI {
	t.Helper()
	f := start(t, nil)
	js, err := jetstream.New(f.Conn, &jetstream.Config{APIPrefix: "scripted", Timeout: patience})
	require.NoError(t, err)
	api := &scriptedAPI{js: js, requests: map[string]string{}}

	sub, err := f.Conn.Subscribe("scripted.>", nil)
	require.NoError(t, err)
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		assert.NoError(t, sub.Consume(t.Context(), func(m *msg.Msg) {
			endpoint := strings.TrimPrefix(m.Subject, "scripted.")
			api.mu.Lock()
			api.requests[endpoint] = string(m.Data)
			api.mu.Unlock()
			assert.NoError(t, f.Conn.Respond(context.Background(), m, []byte(answer(endpoint, string(m.Data)))))
		}))
	})
	return api
}

// take returns the requests since it was last called.
func (api *scriptedAPI) take() map[string]string {
	api.mu.Lock()
	defer api.mu.Unlock()
	requests := api.requests
	api.requests = map[string]string{}
	return requests
}

func TestUpdatesKeepTheFieldsOfANewerServer(t *testing.T) {
	t.Parallel()
	api := scriptAPI(t, func(endpoint, _ string) string {
		if strings.HasPrefix(endpoint, "CONSUMER.") {
			return `{"stream_name":"S","name":"C","config":{"durable_name":"C","max_deliver":3,"novel":{"n":18446744073709551615}}}`
		}
		return `{"config":{"name":"S","description":"old","novel":"top","placement":{"cluster":"c","novel":"nested"},
			"sources":[{"name":"A","novel":"a"},{"name":"B","external":{"api":"p","deliver":"","novel":"b"}}]}}`
	})
	ctx := t.Context()

	opened, err := api.js.Stream(ctx, "S")
	require.NoError(t, err)
	edited := opened.CachedInfo().Config
	edited.Description = ""
	edited.Sources = []jetstream.StreamSource{edited.Sources[1], edited.Sources[0]}
	afresh := jetstream.StreamConfig{
		Name: "S", Placement: &jetstream.Placement{Cluster: "c"},
		Sources: []jetstream.StreamSource{{Name: "B", External: &jetstream.ExternalStream{APIPrefix: "p"}}, {Name: "A"}},
	}
	for _, cfg := range []jetstream.StreamConfig{edited, afresh} {
		for _, update := range []func(context.Context, jetstream.StreamConfig) (*jetstream.Stream, error){
			api.js.UpdateStream, api.js.CreateOrUpdateStream,
		} {
			require.NoError(t, errOf(update(ctx, cfg)))
			var sent map[string]json.RawMessage
			require.NoError(t, json.Unmarshal([]byte(api.take()["STREAM.UPDATE.S"]), &sent))
			assert.JSONEq(t, `"top"`, string(sent["novel"]))
			assert.JSONEq(t, `{"cluster":"c","novel":"nested"}`, string(sent["placement"]))
			assert.JSONEq(t, `[{"name":"B","external":{"api":"p","deliver":"","novel":"b"}},{"name":"A","novel":"a"}]`, string(sent["sources"]))
			assert.NotContains(t, sent, "description")
		}
	}

	for _, update := range []func(context.Context, string, jetstream.ConsumerConfig) (*jetstream.Consumer, error){
		api.js.UpdateConsumer, api.js.CreateOrUpdateConsumer,
	} {
		require.NoError(t, errOf(update(ctx, "S", jetstream.ConsumerConfig{Durable: "C"})))
		sent := api.take()["CONSUMER.CREATE.S.C"]
		assert.Contains(t, sent, `"novel":{"n":18446744073709551615}`)
		assert.NotContains(t, sent, "max_deliver")
	}
}

func TestFeaturesThatAnOlderServerLacks(t *testing.T) {
	t.Parallel()
	for _, level := range []int{0, 1, 2, 4} {
		api := scriptAPI(t, func(string, string) string {
			return fmt.Sprintf(`{"api":{"level":%d},"stream_name":"S","name":"C","config":{"name":"S"}}`, level)
		})
		ctx := t.Context()
		c, err := api.js.Consumer(ctx, "S", "C")
		require.NoError(t, err)
		api.take()

		check := func(feature string, since int, err error) {
			requests := api.take()
			if level >= since {
				assert.NoError(t, err, "%s at level %d", feature, level)
				return
			}
			assert.ErrorIs(t, err, jetstream.ErrUnsupported, "%s at level %d", feature, level)
			assert.ErrorContains(t, err, feature+" needs nats-server 2.1")
			assert.Equal(t, map[string]string{"INFO": ""}, requests, "nothing is changed")
		}
		stream := func(feature string, since int, cfg jetstream.StreamConfig) {
			cfg.Name = "S"
			check(feature, since, errOf(api.js.CreateStream(ctx, cfg)))
			check(feature, since, errOf(api.js.CreateOrUpdateStream(ctx, cfg)))
		}
		consumer := func(feature string, since int, cfg jetstream.ConsumerConfig) {
			cfg.Durable = "C"
			check(feature, since, errOf(api.js.CreateConsumer(ctx, "S", cfg)))
			check(feature, since, errOf(api.js.UpdateConsumer(ctx, "S", cfg)))
		}
		throughConsumer := jetstream.StreamSource{Name: "O", Consumer: &jetstream.SourceConsumer{Name: "C"}}
		stream("nothing new", 0, jetstream.StreamConfig{})
		stream("AllowMsgTTL", 1, jetstream.StreamConfig{AllowMsgTTL: true})
		stream("SubjectDeleteMarkerTTL", 1, jetstream.StreamConfig{SubjectDeleteMarkerTTL: time.Second})
		stream("Preferred", 1, jetstream.StreamConfig{Placement: &jetstream.Placement{Preferred: "n1"}})
		stream("AllowMsgCounter", 2, jetstream.StreamConfig{AllowMsgCounter: true})
		stream("AllowAtomicPublish", 2, jetstream.StreamConfig{AllowAtomicPublish: true})
		stream("AllowMsgSchedules", 2, jetstream.StreamConfig{AllowMsgSchedules: true})
		stream("PersistMode", 2, jetstream.StreamConfig{PersistMode: jetstream.PersistAsync})
		stream("AllowBatchPublish", 4, jetstream.StreamConfig{AllowBatchPublish: true})
		stream("Consumer", 4, jetstream.StreamConfig{Mirror: &throughConsumer})
		stream("Consumer", 4, jetstream.StreamConfig{Sources: []jetstream.StreamSource{throughConsumer}})
		consumer("nothing new", 0, jetstream.ConsumerConfig{})
		consumer("PauseUntil", 1, jetstream.ConsumerConfig{PauseUntil: time.Now()})
		consumer("PriorityGroups", 1, jetstream.ConsumerConfig{PriorityGroups: []string{"g"}})
		consumer("PriorityPolicy", 1, jetstream.ConsumerConfig{PriorityPolicy: jetstream.PriorityOverflow})
		consumer("PinnedTTL", 1, jetstream.ConsumerConfig{PinnedTTL: time.Second})
		consumer("PriorityPrioritized", 2, jetstream.ConsumerConfig{PriorityPolicy: jetstream.PriorityPrioritized})
		consumer("AckFlowControl", 4, jetstream.ConsumerConfig{AckPolicy: jetstream.AckFlowControl})
		consumer("Sourcing", 4, jetstream.ConsumerConfig{Sourcing: true})
		check("Pause", 1, c.Pause(ctx, time.Now()))
		check("Resume", 1, c.Resume(ctx))
		check("Unpin", 1, c.Unpin(ctx, "g"))
	}
}

// Whichever server runs, a feature is either in force or refused.
func TestNewFeatureIsNeverDroppedSilently(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s, err := f.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", AllowBatchPublish: true})
	if f.Conn.ServerInfo().AtLeast(2, 14) {
		require.NoError(t, err)
		assert.True(t, s.CachedInfo().Config.AllowBatchPublish)
		return
	}
	assert.ErrorIs(t, err, jetstream.ErrUnsupported)
	assert.ErrorIs(t, errOf(f.JS.Stream(t.Context(), "S")), jetstream.ErrStreamNotFound)
}

// A real page holds 100,000 subjects, which take too long to publish here.
func TestSubjectCountsBeyondOnePage(t *testing.T) {
	t.Parallel()
	api := scriptAPI(t, func(_, body string) string {
		subjects := `"a":1,"b":2`
		if strings.Contains(body, `"offset":2`) {
			subjects = `"c":3`
		}
		return `{"total":3,"limit":2,"config":{"name":"S"},"state":{"subjects":{` + subjects + `}}}`
	})
	s, err := api.js.Stream(t.Context(), "S")
	require.NoError(t, err)
	info, err := s.Info(t.Context(), &jetstream.StreamInfoOptions{Subjects: ">"})
	require.NoError(t, err)
	assert.Equal(t, map[string]uint64{"a": 1, "b": 2, "c": 3}, info.State.Subjects)
}

// A server takes a stream offline if a newer one has given it features that it lacks.
func TestListNamesOfflineStreamsWithTheReason(t *testing.T) {
	t.Parallel()
	api := scriptAPI(t, func(string, string) string {
		return `{"total":2,"limit":256,"streams":[{"config":{"name":"A"}}],"offline":{"B":"unsupported"}}`
	})
	infos, err := collect(api.js.Streams(t.Context(), nil))
	assert.Len(t, infos, 1)
	assert.ErrorIs(t, err, jetstream.ErrListIncomplete)
	assert.ErrorContains(t, err, `"B" ("unsupported")`)
}

func TestAnswersThatAreNotJetStream(t *testing.T) {
	t.Parallel()
	for _, answer := range []string{"", "hello", "{}", "null", `{"config":7}`} {
		api, ctx := scriptAPI(t, func(string, string) string { return answer }), t.Context()
		for i, err := range []error{
			errOf(api.js.Stream(ctx, "S")),
			errOf(api.js.UpdateStream(ctx, jetstream.StreamConfig{Name: "S"})),
			errOf(api.js.Consumer(ctx, "S", "C")),
			errOf(api.js.CreateConsumer(ctx, "S", jetstream.ConsumerConfig{})),
		} {
			assert.ErrorIs(t, err, jetstream.ErrInvalidReply, "call %d answered with %q", i, answer)
		}
	}
}
