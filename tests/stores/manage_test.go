package stores_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/kv"
	"github.com/reprise-go/reprise/jetstream/object"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestManagingBucketsWithNATSGo(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	peer := f.peer()
	ours := kv.Config{
		Description: "d", Metadata: map[string]string{"owner": "us"}, History: 7, TTL: time.Minute,
		MaxValueSize: 1000, MaxBytes: 1 << 20, Compression: true, Replicas: 1,
	}
	theirs := natsjs.KeyValueConfig{
		Description: "d", Metadata: map[string]string{"owner": "us"}, History: 7, TTL: time.Minute,
		MaxValueSize: 1000, MaxBytes: 1 << 20, Compression: true,
	}
	if f.Conn.ServerInfo().AtLeast(2, 11) {
		ours.LimitMarkerTTL, theirs.LimitMarkerTTL = time.Second, time.Second
	}

	// A create succeeds over the other's bucket only if the streams' configs are the same.
	theirs.Bucket = "ours"
	must(kv.Create(f.ctx, f.JS, "ours", &ours))(t)
	must(peer.CreateKeyValue(f.ctx, theirs))(t)
	theirs.Bucket = "theirs"
	must(must(peer.CreateKeyValue(f.ctx, theirs))(t).Put(f.ctx, "k", []byte("v")))(t)
	must(kv.Create(f.ctx, f.JS, "theirs", &ours))(t)
	must(peer.CreateKeyValue(f.ctx, natsjs.KeyValueConfig{Bucket: "plain"}))(t)
	must(kv.Create(f.ctx, f.JS, "plain", nil))(t)
	assert.ErrorIs(t, errOf(kv.Create(f.ctx, f.JS, "theirs", nil)), kv.ErrBucketExists)

	b := must(kv.Open(f.ctx, f.JS, "theirs"))(t)
	status, seen := must(b.Status(f.ctx))(t), must(must(peer.KeyValue(f.ctx, "theirs"))(t).Status(f.ctx))(t)
	assert.Equal(t, ours, status.Config)
	assert.Equal(t, []uint64{1, seen.Bytes()}, []uint64{status.Values, status.Bytes})
	assert.Equal(t, "KV_theirs", status.Stream.Config.Name)

	ours.History, ours.TTL = 3, 10*time.Second
	must(kv.Update(f.ctx, f.JS, "theirs", &ours))(t)
	seen = must(must(peer.KeyValue(f.ctx, "theirs"))(t).Status(f.ctx))(t)
	assert.EqualValues(t, 3, seen.History())
	assert.Equal(t, ours.TTL, seen.TTL())
	theirs.Bucket, theirs.History = "ours", 9
	must(peer.UpdateKeyValue(f.ctx, theirs))(t)

	list := collect(t, kv.List(f.ctx, f.JS))
	assert.Equal(t, []string{"ours 9", "plain 1", "theirs 3"}, each(list, func(s *kv.Status) string { return fmt.Sprint(s.Name, " ", s.Config.History) }))
	assert.ElementsMatch(t, []string{"ours", "plain", "theirs"}, received(peer.KeyValueStoreNames(f.ctx).Name()))

	require.NoError(t, peer.DeleteKeyValue(f.ctx, "ours"))
	require.NoError(t, kv.Delete(f.ctx, f.JS, "theirs"))
	assert.ErrorIs(t, errOf(peer.KeyValue(f.ctx, "theirs")), natsjs.ErrBucketNotFound)
	for _, err := range []error{
		errOf(kv.Open(f.ctx, f.JS, "ours")), errOf(kv.Update(f.ctx, f.JS, "ours", nil)), kv.Delete(f.ctx, f.JS, "ours"),
		errOf(b.Status(f.ctx)), errOf(b.Get(f.ctx, "k")), errOf(b.Put(f.ctx, "k", nil)), errOf(b.Keys(f.ctx)),
	} {
		assert.ErrorIs(t, err, kv.ErrBucketNotFound)
		assert.ErrorIs(t, err, jetstream.ErrStreamNotFound)
	}
}

func TestManagingStoresWithNATSGo(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	peer := f.peer()
	ours := object.Config{Description: "d", Metadata: map[string]string{"owner": "us"}, TTL: time.Hour, MaxBytes: 1 << 20, Compression: true, Replicas: 1}
	theirs := natsjs.ObjectStoreConfig{Description: "d", Metadata: map[string]string{"owner": "us"}, TTL: time.Hour, MaxBytes: 1 << 20, Compression: true}

	theirs.Bucket = "ours"
	must(object.Create(f.ctx, f.JS, "ours", &ours))(t)
	must(peer.CreateObjectStore(f.ctx, theirs))(t)
	theirs.Bucket = "theirs"
	must(must(peer.CreateObjectStore(f.ctx, theirs))(t).PutString(f.ctx, "o", "v"))(t)
	must(object.Create(f.ctx, f.JS, "theirs", &ours))(t)
	assert.ErrorIs(t, errOf(object.Create(f.ctx, f.JS, "theirs", nil)), object.ErrStoreExists)

	s, other := must(object.Open(f.ctx, f.JS, "theirs"))(t), must(peer.ObjectStore(f.ctx, "theirs"))(t)
	status := must(s.Status(f.ctx))(t)
	assert.Equal(t, ours, status.Config)
	assert.Equal(t, must(other.Status(f.ctx))(t).Size(), status.Bytes)

	ours.Description = "by us"
	must(object.Update(f.ctx, f.JS, "theirs", &ours))(t)
	assert.Equal(t, "by us", must(other.Status(f.ctx))(t).Description())
	theirs.Bucket, theirs.Description = "ours", "by them"
	must(peer.UpdateObjectStore(f.ctx, theirs))(t)

	list := collect(t, object.List(f.ctx, f.JS))
	assert.Equal(t, []string{"ours by them", "theirs by us"}, each(list, func(s *object.Status) string { return s.Name + " " + s.Config.Description }))
	assert.ElementsMatch(t, []string{"ours", "theirs"}, received(peer.ObjectStoreNames(f.ctx).Name()))

	require.NoError(t, peer.DeleteObjectStore(f.ctx, "ours"))
	require.NoError(t, object.Delete(f.ctx, f.JS, "theirs"))
	assert.ErrorIs(t, errOf(peer.ObjectStore(f.ctx, "theirs")), natsjs.ErrBucketNotFound)
	for _, err := range []error{
		errOf(object.Open(f.ctx, f.JS, "ours")), errOf(object.Update(f.ctx, f.JS, "ours", nil)), object.Delete(f.ctx, f.JS, "ours"),
		errOf(s.Status(f.ctx)), errOf(s.GetBytes(f.ctx, "o")), errOf(s.PutBytes(f.ctx, "o", []byte("v"))), errOf(s.List(f.ctx)),
	} {
		assert.ErrorIs(t, err, object.ErrStoreNotFound)
	}
}

func TestBadNamesAndConfigsAreRefused(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	for _, name := range []string{"", "a.b", "a b", "*", "a/b", "é", strings.Repeat("n", 253)} {
		assert.ErrorIs(t, errOf(kv.Create(f.ctx, f.JS, name, nil)), kv.ErrInvalidName)
		assert.ErrorIs(t, errOf(object.Open(f.ctx, f.JS, name)), object.ErrInvalidName)
	}
	for field, cfg := range map[string]kv.Config{
		"History is 65": {History: 65}, "History is -1": {History: -1}, "TTL": {TTL: -1}, "LimitMarkerTTL": {LimitMarkerTTL: time.Second - 1},
		"Mirror": {Mirror: &jetstream.StreamSource{Name: "a"}, Sources: []jetstream.StreamSource{{Name: "b"}}},
	} {
		err := errOf(kv.Create(f.ctx, f.JS, "B", &cfg))
		assert.ErrorIs(t, err, jetstream.ErrInvalidConfig)
		assert.ErrorContains(t, err, field)
	}
	assert.ErrorIs(t, errOf(object.Create(f.ctx, f.JS, "O", &object.Config{TTL: -1})), jetstream.ErrInvalidConfig)
	assert.Empty(t, collect(t, f.JS.StreamNames(f.ctx, nil)))
}

func TestAStreamThatOnlyHasTheNameIsLeftAlone(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	for _, name := range []string{"KV_X", "OBJ_X"} {
		must(f.JS.CreateStream(f.ctx, jetstream.StreamConfig{Name: name}))(t)
	}
	assert.ErrorIs(t, kv.Delete(f.ctx, f.JS, "X"), kv.ErrBucketNotFound)
	assert.ErrorIs(t, errOf(kv.CreateOrUpdate(f.ctx, f.JS, "X", nil)), kv.ErrBucketNotFound)
	assert.ErrorIs(t, object.Delete(f.ctx, f.JS, "X"), object.ErrStoreNotFound)
	assert.Empty(t, collect(t, kv.List(f.ctx, f.JS)))
	assert.Empty(t, collect(t, object.List(f.ctx, f.JS)))
	assert.Len(t, collect(t, f.JS.StreamNames(f.ctx, nil)), 2)
}

func TestAnUpdateKeepsWhatTheConfigLacks(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	must(kv.CreateOrUpdate(f.ctx, f.JS, "B", nil))(t)
	must(object.CreateOrUpdate(f.ctx, f.JS, "O", nil))(t)
	streams := []string{"KV_B", "OBJ_O"}
	for _, name := range streams {
		cfg := f.StreamInfo(name).Config
		cfg.MaxMsgs = 1234
		must(f.JS.UpdateStream(f.ctx, cfg))(t)
	}
	must(kv.CreateOrUpdate(f.ctx, f.JS, "B", &kv.Config{TTL: time.Minute}))(t)
	must(object.CreateOrUpdate(f.ctx, f.JS, "O", &object.Config{TTL: time.Minute}))(t)
	for _, name := range streams {
		cfg := f.StreamInfo(name).Config
		assert.EqualValues(t, 1234, cfg.MaxMsgs)
		assert.Equal(t, time.Minute, cfg.MaxAge)
	}
}

// exercise makes each kind of request of both stores.
func exercise(f *storeEnv, b *kv.Bucket, s *object.Store) {
	t := f.T
	t.Helper()
	w := f.watch(b, nil)
	f.put(b, "k", "1")
	assert.Equal(t, []string{"1 PUT k=1"}, f.next(w, 1))
	require.NoError(t, b.Delete(f.ctx, "k", nil))
	assert.Equal(t, []string{"2 DEL k="}, f.next(w, 1))
	must(b.Create(f.ctx, "k", []byte("3"), nil))(t)
	testkit.Await(f.T, "the third value", func() bool {
		e, err := b.Get(f.ctx, "k")
		return err == nil && string(e.Value) == "3"
	})

	for _, size := range []int{10, 300_000, 400_000} {
		must(s.PutBytes(f.ctx, "o", noise(size)))(t)
		assert.Equal(t, noise(size), must(s.GetBytes(f.ctx, "o"))(t))
	}
	require.NoError(t, s.Delete(f.ctx, "o"))
	assert.ErrorIs(t, errOf(s.Info(f.ctx, "o")), object.ErrObjectNotFound)
}

func TestAnotherDomain(t *testing.T) {
	t.Parallel()
	port := natstest.ReservePort(t)
	hub := start(t, &natstest.Config{Text: fmt.Sprintf(`
		jetstream { domain: hub }
		leafnodes { listen: "127.0.0.1:%d" }`, port)})
	leaf := start(t, &natstest.Config{Text: fmt.Sprintf(`
		jetstream { domain: leaf }
		leafnodes { remotes = [{url: "nats://127.0.0.1:%d"}] }`, port)})
	remote := connect(t, leaf.URL, jetstream.Config{Domain: "hub"})
	remote.AwaitJetStream()

	leaf.bucket(nil)
	b, s := remote.bucket(nil), remote.store(nil)
	exercise(remote, b, s)
	assert.Equal(t, "3", hub.value(must(kv.Open(hub.ctx, hub.JS, "B"))(t), "k"))
	assert.Equal(t, 1, hub.Messages("OBJ_O"))
	assert.Zero(t, leaf.Messages("KV_B"), "the leaf's bucket of the same name is another")
	assert.Empty(t, collect(t, object.List(leaf.ctx, leaf.JS)))

	// A mirror on server 2.10 stalls at a conditional write whose predecessor is gone.
	remote.put(b, "k", "4")
	mirror := must(kv.Create(leaf.ctx, leaf.JS, "M", &kv.Config{
		Mirror: &jetstream.StreamSource{Name: "B", External: &jetstream.ExternalStream{APIPrefix: "$JS.hub.API"}},
	}))(t)
	w := leaf.watch(mirror, &kv.WatchOptions{Keys: []string{"through"}})
	leaf.put(mirror, "through", "5")
	assert.Equal(t, "5", remote.value(b, "through"))
	assert.Equal(t, []string{"5 PUT through=5"}, leaf.next(w, 1))
}

func TestThreeReplicas(t *testing.T) {
	t.Parallel()
	cluster := testkit.StartClusterToBreak(t, nil)
	f := connect(t, cluster.URL(), jetstream.Config{PublishRetries: 40})
	b, s := f.bucket(&kv.Config{Replicas: 3, History: 5}), f.store(&object.Config{Replicas: 3})
	for _, stream := range []string{"KV_B", "OBJ_O"} {
		must(cluster.StreamLeader(f.ctx, stream))(t)
	}
	exercise(f, b, s)

	w := f.watch(b, &kv.WatchOptions{FromRevision: 3})
	require.NoError(t, cluster.StepDownStream(f.ctx, "KV_B"))
	f.put(b, "k", "4")
	assert.Equal(t, []string{"3 PUT k=3", "4 PUT k=4"}, f.next(w, 2))
}

func TestAUserWhoMayOnlyMakeDirectGets(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t, &natstest.Config{Text: `authorization {
		users = [{user: u, password: p, permissions: {publish: {deny: "$JS.API.STREAM.MSG.GET.>"}}}]
	}`})
	f := connect(t, "u:p@"+server.Addr(), jetstream.Config{})
	exercise(f, f.bucket(nil), f.store(nil))
}

func TestAUserWhoMayCreateAndWriteButReadNoInfo(t *testing.T) {
	t.Parallel()
	f := start(t, denying(`"$JS.API.STREAM.INFO.>", "$JS.API.CONSUMER.>"`)).restricted()
	b, s := f.bucket(nil), f.store(nil)
	f.put(f.mirror(&jetstream.StreamSource{Name: "B"}), "k", "v")
	assert.ErrorIs(t, errOf(b.Create(f.ctx, "k", nil, nil)), kv.ErrKeyExists)
	assert.ErrorIs(t, errOf(b.Get(f.ctx, "none")), kv.ErrKeyNotFound)
	for _, content := range []string{"old", "new"} {
		must(s.PutBytes(f.ctx, "o", []byte(content)))(t)
		assert.Equal(t, content, f.content(s, "o"))
	}
}
