package jetstream_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// infosPerPage is the server's page size for lists of infos.
const infosPerPage = 256

func TestStreamsBeyondOnePage(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, nil), t.Context()
	var want []string
	for i := range infosPerPage + 1 {
		want = append(want, fmt.Sprintf("S%03d", i))
		f.CreateStream(jetstream.StreamConfig{Name: want[i], Subjects: []string{"s." + want[i]}, Storage: jetstream.MemoryStorage})
	}
	f.CreateStream(jetstream.StreamConfig{Name: "Z", Mirror: &jetstream.StreamSource{Name: "S000"}})
	want = append(want, "Z")

	names, err := collect(f.JS.StreamNames(ctx, nil))
	require.NoError(t, err)
	assert.Equal(t, want, names)

	names = nil
	for info, err := range f.JS.Streams(ctx, nil) {
		require.NoError(t, err)
		if names = append(names, info.Config.Name); len(names) == 1 {
			// This pushes the last entry of the first page on to the second too.
			f.CreateStream(jetstream.StreamConfig{Name: "A", Storage: jetstream.MemoryStorage})
		}
		if info.Config.Name == "Z" {
			assert.Equal(t, "S000", info.Mirror.Name)
		}
	}
	assert.Equal(t, want, names)

	infos, err := collect(f.JS.Streams(ctx, &jetstream.ListOptions{Subject: "s.S007"}))
	require.NoError(t, err)
	require.Len(t, infos, 1)
	assert.Equal(t, "S007", infos[0].Config.Name)
}

func TestConsumersBeyondOnePage(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, nil), t.Context()
	assert.ErrorIs(t, errOf(collect(f.JS.Consumers(ctx, "S"))), jetstream.ErrStreamNotFound)
	f.CreateStream(jetstream.StreamConfig{Storage: jetstream.MemoryStorage})
	var want []string
	for i := range infosPerPage + 1 {
		want = append(want, f.CreateConsumer(jetstream.ConsumerConfig{Durable: fmt.Sprintf("C%03d", i)}).Name())
	}

	names, err := collect(f.JS.ConsumerNames(ctx, "S"))
	require.NoError(t, err)
	assert.Equal(t, want, names)

	names = nil
	for info, err := range f.JS.Consumers(ctx, "S") {
		require.NoError(t, err)
		names = append(names, info.Name)
	}
	assert.Equal(t, want, names)
}

func TestStreamNameBySubject(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, nil), t.Context()
	f.CreateStream(jetstream.StreamConfig{Name: "A", Subjects: []string{"x.a.>"}})
	f.CreateStream(jetstream.StreamConfig{Name: "B", Subjects: []string{"x.b"}})

	name, err := f.JS.StreamNameBySubject(ctx, "x.a.1")
	require.NoError(t, err)
	assert.Equal(t, "A", name)
	assert.ErrorIs(t, errOf(f.JS.StreamNameBySubject(ctx, "x.c")), jetstream.ErrStreamNotFound)
	assert.ErrorIs(t, errOf(f.JS.StreamNameBySubject(ctx, "x.>")), jetstream.ErrSeveralStreams)
}

func TestListNamesTheStreamsOfAStoppedServer(t *testing.T) {
	t.Parallel()
	cluster, ctx := testkit.StartClusterToBreak(t, nil), t.Context()
	servers := cluster.Servers()
	host := connectTo(t, cluster.URL(), nil, nil).CreateStream(jetstream.StreamConfig{}).CachedInfo().Cluster.Leader
	i := slices.IndexFunc(servers, func(s *natstest.Server) bool { return s.Name() == host })
	servers[i].Stop()
	require.NoError(t, cluster.WaitReady(ctx))

	f := connectTo(t, servers[(i+1)%len(servers)].URL(), nil, nil)
	_, err := collect(f.JS.Streams(ctx, nil))
	require.ErrorIs(t, err, jetstream.ErrListIncomplete)
	assert.ErrorContains(t, err, `"S"`)
	names, err := collect(f.JS.StreamNames(ctx, nil))
	require.NoError(t, err)
	assert.Equal(t, []string{"S"}, names)
}
