package stores_test

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/kv"
	"github.com/reprise-go/reprise/jetstream/object"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const (
	smallPayload     = 64 << 10
	smallPayloadText = "max_payload: 65536"
	// large fits in smallPayload, but not in base64.
	large = 60_000
)

func TestMaxPayloadOfALeafWithLargeValues(t *testing.T) {
	t.Parallel()
	d := startDomains(t, smallPayloadText, smallPayloadText, "")
	f := d.far
	b := f.bucket(nil)
	revision := must(b.Put(f.ctx, "k", noise(large)))(t)
	check := func() {
		t.Helper()
		assert.ErrorIs(t, errOf(b.Create(f.ctx, "k", nil, nil)), kv.ErrKeyExists)
		assert.Equal(t, noise(large), must(b.Get(f.ctx, "k"))(t).Value)
		assert.Equal(t, noise(large), must(b.GetRevision(f.ctx, "k", revision))(t).Value)
		assert.ErrorIs(t, errOf(b.Get(f.ctx, "none")), kv.ErrKeyNotFound)
		assert.ErrorIs(t, errOf(b.GetRevision(f.ctx, "k", 99)), kv.ErrKeyNotFound)
	}
	check()

	// Half of the direct gets now miss.
	filtered := &jetstream.StreamSource{Name: "B", FilterSubject: "$KV.B.other"}
	mirror := must(kv.Create(f.ctx, f.JS, "M", &kv.Config{Mirror: filtered}))(t)
	f.put(b, "other", "v")
	f.awaitValue(mirror, "other", "v")
	for range 10 {
		check()
	}
	require.NoError(t, kv.Delete(f.ctx, f.JS, "M"))

	cfg := f.StreamInfo("KV_B").Config
	cfg.AllowDirect = false
	must(f.JS.UpdateStream(f.ctx, cfg))(t)
	b = must(kv.Open(f.ctx, f.JS, "B"))(t)
	check()
}

func TestMaxPayloadOfALeafWithLargeChunksAndInfos(t *testing.T) {
	t.Parallel()
	f := startDomains(t, smallPayloadText, smallPayloadText, "").far
	s := f.store(nil)
	for _, size := range []int{large, smallPayload, 3 * smallPayload} {
		must(s.PutBytes(f.ctx, "o", noise(size)))(t)
		assert.Equal(t, noise(size), must(s.GetBytes(f.ctx, "o"))(t))
	}

	meta := object.Meta{Description: strings.Repeat("d", large)}
	must(s.UpdateMeta(f.ctx, "o", meta))(t)
	assert.Equal(t, meta, must(s.Info(f.ctx, "o"))(t).Meta)
	assert.Len(t, must(s.List(f.ctx))(t), 1)
	require.NoError(t, s.Delete(f.ctx, "o"))
}

func TestMaxPayloadOfAHubThatAllowsLessThanItsLeaf(t *testing.T) {
	t.Parallel()
	f := startDomains(t, "", "max_payload: 8MB", "").far
	content := noise(2 << 20)

	s := f.store(nil)
	info := must(s.Put(f.ctx, "o", bytes.NewReader(content), &object.PutOptions{ChunkSize: len(content)}))(t)
	assert.Equal(t, 2, info.Chunks)
	assert.Equal(t, content, must(s.GetBytes(f.ctx, "o"))(t))

	b := f.bucket(&kv.Config{MaxValueSize: 1000})
	assert.ErrorIs(t, errOf(b.Put(f.ctx, "k", content)), jetstream.ErrMsgTooLarge)
	must(kv.Update(f.ctx, f.JS, "B", &kv.Config{MaxValueSize: 5000}))(t)
	must(b.Put(f.ctx, "k", noise(4000)))(t)
}

func TestMaxPayloadOfALeafThatAllowsLessThanItsHub(t *testing.T) {
	t.Parallel()
	d := startDomains(t, "", smallPayloadText, "")
	near := d.hub.store(nil)
	must(near.PutBytes(d.hub.ctx, "large", noise(200_000)))(t)
	must(near.PutBytes(d.hub.ctx, "small", noise(large)))(t)

	s := must(object.Open(d.far.ctx, d.far.JS, "O"))(t)
	assert.ErrorIs(t, errOf(s.GetBytes(d.far.ctx, "large")), reprise.ErrMaxPayload)
	assert.Equal(t, noise(large), must(s.GetBytes(d.far.ctx, "small"))(t))
}

func TestMaxPayloadOfALeafWithManyStores(t *testing.T) {
	t.Parallel()
	f := startDomains(t, smallPayloadText, smallPayloadText, "").far
	const buckets = 20
	for i := range buckets {
		cfg := &kv.Config{Description: strings.Repeat("d", 4000), Storage: jetstream.MemoryStorage}
		must(kv.Create(f.ctx, f.JS, fmt.Sprint("B", i), cfg))(t)
	}
	f.store(nil)
	assert.Len(t, collect(t, kv.List(f.ctx, f.JS)), buckets)
	assert.Len(t, collect(t, object.List(f.ctx, f.JS)), 1)
}

func TestMaxPayloadOfALeafWithAWatchOfThreeReplicas(t *testing.T) {
	t.Parallel()
	cluster := natstest.StartCluster(t, &natstest.Config{Text: "jetstream {domain: hub}\nleafnodes {listen: \"127.0.0.1:-1\"}\n" + smallPayloadText})
	listening := regexp.MustCompile(`leafnode connections on 127.0.0.1:(\d+)`).FindAllStringSubmatch(cluster.Servers()[0].Log(), -1)
	require.NotEmpty(t, listening)
	port := must(strconv.Atoi(listening[len(listening)-1][1]))(t) // The server may have been started twice.
	f := startLeaf(t, port, smallPayloadText, "").toHub()
	b := f.bucket(&kv.Config{Replicas: 3})
	must(cluster.StreamLeader(f.ctx, "KV_B"))(t)
	testkit.Await(f.T, "the link to the hub", func() bool { return errOf(b.Put(f.ctx, "other", nil)) == nil })

	for i := range 6 {
		key := fmt.Sprint("k", i)
		f.put(b, key+".early", "v", "other", "v")
		w := f.watch(b, &kv.WatchOptions{Keys: []string{key + ".*"}, MetaOnly: true})
		assert.Equal(t, key+".early", must(w.Next(f.ctx))(t).Key)
		must(b.Put(f.ctx, key+".late", noise(large)))(t)
		assert.LessOrEqual(t, len(collect(t, w.Initial(f.ctx))), 1)
		w.Close()
		assert.Contains(t, must(b.Keys(f.ctx))(t), key+".late")
	}
}
