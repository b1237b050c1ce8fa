package jetstream_test

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
)

func TestConfigsHaveEveryFieldOfTheServer(t *testing.T) {
	t.Parallel()
	assert.Equal(t, jsonPaths(reflect.TypeFor[server.StreamConfig]()), jsonPaths(reflect.TypeFor[jetstream.StreamConfig]()))
	assert.Equal(t, jsonPaths(reflect.TypeFor[server.ConsumerConfig]()), jsonPaths(reflect.TypeFor[jetstream.ConsumerConfig]()))
}

func TestInfosHaveOnlyFieldsOfTheServer(t *testing.T) {
	t.Parallel()
	for theirs, ours := range map[reflect.Type]reflect.Type{
		reflect.TypeFor[server.StreamInfo]():                           reflect.TypeFor[jetstream.StreamInfo](),
		reflect.TypeFor[server.ConsumerInfo]():                         reflect.TypeFor[jetstream.ConsumerInfo](),
		reflect.TypeFor[server.JetStreamAccountStats]():                reflect.TypeFor[jetstream.AccountInfo](),
		reflect.TypeFor[server.JSConsumerDeliveryTerminatedAdvisory](): reflect.TypeFor[jetstream.Advisory](),
	} {
		assert.Subset(t, jsonPaths(theirs), jsonPaths(ours), ours.Name())
	}
}

// jsonPaths lists the JSON fields of a type at every depth, such as "sources.external.api".
func jsonPaths(t reflect.Type) []string {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	var paths []string
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous {
			paths = append(paths, jsonPaths(field.Type)...)
		} else if field.IsExported() {
			paths = append(paths, name)
			for _, inner := range jsonPaths(field.Type) {
				paths = append(paths, name+"."+inner)
			}
		}
	}
	slices.Sort(paths)
	return paths
}

func TestEnumsAreSpelledAsTheServerSpellsThem(t *testing.T) {
	t.Parallel()
	for ours, theirs := range map[any]any{
		jetstream.LimitsPolicy: server.LimitsPolicy, jetstream.InterestPolicy: server.InterestPolicy,
		jetstream.WorkQueuePolicy: server.WorkQueuePolicy,
		jetstream.DiscardOld:      server.DiscardPolicy(server.DiscardOld), jetstream.DiscardNew: server.DiscardPolicy(server.DiscardNew),
		jetstream.FileStorage: server.FileStorage, jetstream.MemoryStorage: server.MemoryStorage,
		jetstream.NoCompression: server.NoCompression, jetstream.S2Compression: server.S2Compression,
		jetstream.PersistDefault: server.DefaultPersistMode, jetstream.PersistAsync: server.AsyncPersistMode,
		jetstream.DeliverAll: server.DeliverAll, jetstream.DeliverLast: server.DeliverLast, jetstream.DeliverNew: server.DeliverNew,
		jetstream.DeliverByStartSeq: server.DeliverByStartSequence, jetstream.DeliverByStartTime: server.DeliverByStartTime,
		jetstream.DeliverLastPerSubject: server.DeliverLastPerSubject,
		jetstream.AckExplicit:           server.AckExplicit, jetstream.AckAll: server.AckAll, jetstream.AckNone: server.AckNone,
		jetstream.AckFlowControl: server.AckFlowControl,
		jetstream.ReplayInstant:  server.ReplayInstant, jetstream.ReplayOriginal: server.ReplayOriginal,
		jetstream.PriorityNone: server.PriorityNone, jetstream.PriorityOverflow: server.PriorityOverflow,
		jetstream.PriorityPinnedClient: server.PriorityPinnedClient, jetstream.PriorityPrioritized: server.PriorityPrioritized,
	} {
		want, err := json.Marshal(theirs)
		require.NoError(t, err)
		got, err := json.Marshal(ours)
		require.NoError(t, err)
		assert.Equal(t, string(want), string(got))

		read := reflect.New(reflect.TypeOf(ours))
		require.NoError(t, json.Unmarshal(want, read.Interface()))
		assert.Equal(t, ours, read.Elem().Interface())
	}
}

func TestRichConfigsComeBackAsSentAndSurviveAnUpdate(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f, ctx := start(t, nil), t.Context()
	since := time.Date(2024, 5, 6, 7, 8, 9, 10, time.UTC)
	f.CreateStream(jetstream.StreamConfig{Name: "ORIGIN"})

	stream := jetstream.StreamConfig{
		Name: "S", Description: "d", Subjects: []string{"s.>"}, Metadata: map[string]string{"k": "v"},
		MaxConsumers: 5, MaxMsgs: 1<<53 + 1, MaxMsgsPerSubject: 7, MaxBytes: 1 << 20, MaxAge: time.Hour, MaxMsgSize: 999,
		Discard: jetstream.DiscardNew, DiscardNewPerSubject: true, Compression: jetstream.S2Compression, Replicas: 1,
		ConsumerLimits: jetstream.ConsumerLimits{InactiveThreshold: time.Hour, MaxAckPending: 50},
		Duplicates:     time.Minute, FirstSeq: 100,
		Sources: []jetstream.StreamSource{{
			Name: "ORIGIN", OptStartTime: since,
			SubjectTransforms: []jetstream.SubjectTransform{{Source: "ORIGIN", Destination: "s.origin"}},
		}},
		SubjectTransform: &jetstream.SubjectTransform{Source: "s.>", Destination: "s.t.>"},
		Republish:        &jetstream.Republish{Source: "s.>", Destination: "out.>", HeadersOnly: true},
		AllowDirect:      true, DenyDelete: true, AllowRollup: true, AllowMsgTTL: true, AllowAtomicPublish: true,
		SubjectDeleteMarkerTTL: time.Minute,
	}
	created := f.CreateStream(stream).CachedInfo().Config
	updated, err := f.JS.UpdateStream(ctx, created)
	require.NoError(t, err)
	for _, got := range []jetstream.StreamConfig{created, updated.CachedInfo().Config} {
		dropServerMetadata(got.Metadata)
		assert.Equal(t, stream, got)
	}

	consumer := jetstream.ConsumerConfig{
		Durable: "C", Name: "C", Description: "d", Metadata: map[string]string{"k": "v"},
		DeliverPolicy: jetstream.DeliverByStartTime, OptStartTime: since, FilterSubjects: []string{"s.a", "s.b.>"},
		ReplayPolicy: jetstream.ReplayOriginal, HeadersOnly: true,
		AckWait: time.Second, BackOff: []time.Duration{time.Second, time.Minute}, MaxDeliver: 4, MaxAckPending: 9,
		SampleFrequency: "10%", MaxWaiting: 3, MaxRequestBatch: 8, MaxRequestExpires: time.Minute, MaxRequestMaxBytes: 4096,
		PriorityGroups: []string{"g"}, PriorityPolicy: jetstream.PriorityPinnedClient, PinnedTTL: time.Minute,
		InactiveThreshold: time.Minute, PauseUntil: since, Replicas: 1, MemoryStorage: true,
	}
	made := f.CreateConsumer(consumer).CachedInfo().Config
	changed, err := f.JS.UpdateConsumer(ctx, "S", made)
	require.NoError(t, err)
	for _, got := range []jetstream.ConsumerConfig{made, changed.CachedInfo().Config} {
		dropServerMetadata(got.Metadata)
		assert.Equal(t, consumer, got)
	}
}

func dropServerMetadata(metadata map[string]string) {
	maps.DeleteFunc(metadata, func(key, _ string) bool { return strings.HasPrefix(key, "_nats.") })
}
