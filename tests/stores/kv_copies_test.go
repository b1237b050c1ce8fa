package stores_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/kv"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func (f *storeEnv) awaitValue(b *kv.Bucket, key, want string) {
	f.T.Helper()
	testkit.Await(f.T, "the value "+want, func() bool {
		e, err := b.Get(f.ctx, key)
		return err == nil && string(e.Value) == want
	})
}

func (f *storeEnv) mirror(of *jetstream.StreamSource) *kv.Bucket {
	f.T.Helper()
	return must(kv.Create(f.ctx, f.JS, "M", &kv.Config{Mirror: of}))(f.T)
}

// copies are the two ways in which a bucket copies the bucket "B".
var copies = map[string]struct {
	ours   kv.Config
	theirs natsjs.KeyValueConfig
}{
	"mirror":  {kv.Config{Mirror: &jetstream.StreamSource{Name: "B"}}, natsjs.KeyValueConfig{Mirror: &natsjs.StreamSource{Name: "B"}}},
	"sources": {kv.Config{Sources: []jetstream.StreamSource{{Name: "B"}}}, natsjs.KeyValueConfig{Sources: []*natsjs.StreamSource{{Name: "B"}}}},
}

func denying(subjects string) *natstest.Config {
	return &natstest.Config{Text: fmt.Sprintf(`
		no_auth_user: admin
		authorization {users: [{user: admin, password: p}, {user: u, password: p, permissions: {publish: {deny: [%s]}}}]}`, subjects)}
}

// restricted returns a client of a server from denying that lacks those permissions.
func (f *storeEnv) restricted() *storeEnv {
	return connect(f.T, "u:p@"+f.Server.Addr(), jetstream.Config{})
}

func TestCreateAndDeleteThroughAMirrorThatLags(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) (*storeEnv, *kv.Bucket){
		"beside its origin": func(t *testing.T) (*storeEnv, *kv.Bucket) {
			f := start(t, nil)
			f.bucket(nil)
			return f, f.mirror(&jetstream.StreamSource{Name: "B"})
		},
		"that lacks the key": func(t *testing.T) (*storeEnv, *kv.Bucket) {
			f := start(t, nil)
			f.bucket(nil)
			return f, f.mirror(&jetstream.StreamSource{Name: "B", FilterSubject: "$KV.B.other"})
		},
		"in another domain": func(t *testing.T) (*storeEnv, *kv.Bucket) {
			d := startDomains(t, "", "", "")
			d.hub.bucket(nil)
			testkit.Await(d.far.T, "the link to the hub", func() bool { return errOf(must(kv.Open(d.far.ctx, d.far.JS, "B"))(t).Put(d.far.ctx, "up", nil)) == nil })
			return d.leaf, d.leaf.mirror(mirrorOfHub("B"))
		},
		"for a user who may not read the origin": func(t *testing.T) (*storeEnv, *kv.Bucket) {
			natstest.SkipBelow(t, "2.12") // An older mirror can stall at a conditional write.
			f := start(t, denying(`"$JS.API.*.*.KV_B", "$JS.API.*.*.*.KV_B", "$JS.API.*.*.KV_B.>"`))
			f.bucket(nil)
			f.mirror(&jetstream.StreamSource{Name: "B"})
			return f, must(kv.Open(f.ctx, f.restricted().JS, "M"))(t)
		},
		"that answers for the origin": func(t *testing.T) (*storeEnv, *kv.Bucket) {
			f := start(t, denying(`"$JS.API.STREAM.MSG.GET.>"`))
			f.put(f.bucket(nil), "up", "v")
			f.awaitValue(f.mirror(&jetstream.StreamSource{Name: "B"}), "up", "v")
			return f, must(kv.Open(f.ctx, f.restricted().JS, "B"))(t)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, b := open(t)
			for round := range 200 {
				require.NoError(t, errOf(b.Create(f.ctx, "k", []byte("v"), nil)), round)
				if round%10 == 0 {
					require.ErrorIs(t, errOf(b.Create(f.ctx, "k", []byte("v"), nil)), kv.ErrKeyExists, round)
				}
				require.NoError(t, b.Delete(f.ctx, "k", nil))
			}
		})
	}
}

func TestAMirrorThatFiltersOrRenamesHidesNoKeyOfItsOrigin(t *testing.T) {
	t.Parallel()
	for name, source := range map[string]*jetstream.StreamSource{
		"filters": {Name: "B", FilterSubject: "$KV.B.copied"},
		"renames": {Name: "B", SubjectTransforms: []jetstream.SubjectTransform{{Source: "$KV.B.>", Destination: "$KV.M.>"}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, denying(`"$JS.API.STREAM.MSG.GET.>"`))
			origin := f.bucket(nil)
			f.put(origin, "k", "1", "copied", "2")
			f.awaitValue(f.mirror(source), "copied", "2")

			for _, b := range []*kv.Bucket{origin, must(kv.Open(f.ctx, f.restricted().JS, "B"))(t)} {
				for range 20 {
					assert.Equal(t, "1 PUT k=1", brief(must(b.Get(f.ctx, "k"))(t)))
					assert.Equal(t, "1 PUT k=1", brief(must(b.GetRevision(f.ctx, "k", 1))(t)))
				}
				assert.ErrorIs(t, errOf(b.Get(f.ctx, "none")), kv.ErrKeyNotFound)
				assert.ErrorIs(t, errOf(b.GetRevision(f.ctx, "k", 2)), kv.ErrKeyNotFound)
			}
		})
	}
}

func TestAMirrorThatFiltersHidesNoKeyOfThreeReplicas(t *testing.T) {
	t.Parallel()
	cluster := natstest.StartCluster(t, nil)
	f := connect(t, cluster.URL(), jetstream.Config{PublishRetries: 40})
	origin := f.bucket(&kv.Config{Replicas: 3})
	f.put(origin, "k", "1", "copied", "2")
	assert.ErrorIs(t, errOf(origin.Get(f.ctx, "none")), kv.ErrKeyNotFound)

	// With three replicas of each, the client's own server has both.
	mirror := must(kv.Create(f.ctx, f.JS, "M", &kv.Config{Replicas: 3, Mirror: &jetstream.StreamSource{Name: "B", FilterSubject: "$KV.B.copied"}}))(t)
	f.awaitValue(mirror, "copied", "2")
	stream := f.OpenStream("KV_B")
	testkit.Await(f.T, "the key to be gone", func() bool {
		return errors.Is(errOf(stream.GetLastMsg(f.ctx, "$KV.B.k", nil)), jetstream.ErrMsgNotFound)
	})
	time.Sleep(100 * time.Millisecond) // For so long a handle trusts that there is no mirror.
	for range 50 {
		assert.Equal(t, "1", f.value(origin, "k"))
	}
}

func TestACopyOfABucketWhoseKeysExpireEmptiesToo(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	f := start(t, nil)
	origin := f.bucket(&kv.Config{LimitMarkerTTL: time.Second})
	for name, c := range copies {
		must(kv.Create(f.ctx, f.JS, name, &c.ours))(t)

		// A copy that another client has made is cured by an update.
		c.theirs.Bucket = "their-" + name
		must(f.peer().CreateKeyValue(f.ctx, c.theirs))(t)
		must(kv.Create(f.ctx, f.JS, c.theirs.Bucket, &c.ours))(t)
		must(kv.Update(f.ctx, f.JS, c.theirs.Bucket, &c.ours))(t)
	}
	must(kv.Create(f.ctx, f.JS, "told", &kv.Config{Mirror: &jetstream.StreamSource{Name: "B"}, LimitMarkerTTL: time.Second}))(t)
	must(origin.Create(f.ctx, "k", []byte("v"), &kv.CreateOptions{TTL: time.Second}))(t)

	for _, name := range []string{"B", "mirror", "sources", "their-mirror", "their-sources", "told"} {
		testkit.Await(t, name+" to be empty", func() bool {
			state := f.StreamInfo("KV_" + name).State
			return state.LastSeq > 0 && state.Msgs == 0 && f.StreamInfo("KV_B").State.LastSeq == 2 && f.Messages("KV_B") == 0
		})
	}
}

func TestACopyCanBeCreatedAgainWhileItsOriginIsGone(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	f := start(t, nil)
	for name, c := range copies {
		f.bucket(&kv.Config{LimitMarkerTTL: time.Second})
		must(kv.Create(f.ctx, f.JS, name, &c.ours))(t)
		require.NoError(t, kv.Delete(f.ctx, f.JS, "B"))
		must(kv.Create(f.ctx, f.JS, name, &c.ours))(t)

		c.ours.TTL = time.Second
		assert.ErrorIs(t, errOf(kv.Create(f.ctx, f.JS, name, &c.ours)), kv.ErrBucketExists)
	}
}

func TestTheSameCopyIsCreatedByUsAndByNATSGo(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.bucket(nil)
	peer := f.peer()
	for kind, c := range copies {
		for _, ttl := range []time.Duration{0, time.Minute, time.Hour} {
			c.ours.TTL, c.theirs.TTL = ttl, ttl
			c.theirs.Bucket = fmt.Sprint("we-first-", kind, ttl)
			must(kv.Create(f.ctx, f.JS, c.theirs.Bucket, &c.ours))(t)
			must(peer.CreateKeyValue(f.ctx, c.theirs))(t)
			c.theirs.Bucket = fmt.Sprint("they-first-", kind, ttl)
			must(peer.CreateKeyValue(f.ctx, c.theirs))(t)
			must(kv.Create(f.ctx, f.JS, c.theirs.Bucket, &c.ours))(t)

			// They still agree after an update.
			for _, next := range []time.Duration{2 * time.Hour, time.Second, 0} {
				c.ours.TTL, c.theirs.TTL = next, next
				must(kv.Update(f.ctx, f.JS, c.theirs.Bucket, &c.ours))(t)
				must(peer.CreateKeyValue(f.ctx, c.theirs))(t)
			}
		}
	}
}

func TestACopyWithoutADuplicateWindowCanStillBeCreated(t *testing.T) {
	t.Parallel()
	// The first release left the window to the server, which may also allow less than other clients ask for.
	for _, text := range []string{"", `jetstream {limits {duplicate_window: "30s"}}`} {
		f := start(t, &natstest.Config{Text: text})
		f.bucket(nil)
		for name, c := range copies {
			must(kv.Create(f.ctx, f.JS, name, &c.ours))(t)
			cfg := f.OpenStream("KV_" + name).CachedInfo().Config
			cfg.Duplicates = 0
			must(f.JS.UpdateStream(f.ctx, cfg))(t)
			must(kv.Create(f.ctx, f.JS, name, &c.ours))(t)

			c.ours.History = 2
			assert.ErrorIs(t, errOf(kv.Create(f.ctx, f.JS, name, &c.ours)), kv.ErrBucketExists)
		}
	}
}

func TestAnUpdateKeepsADuplicateWindowThatFits(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.bucket(nil)
	cfg := f.StreamInfo("KV_B").Config
	cfg.Duplicates = 30 * time.Second
	must(f.JS.UpdateStream(f.ctx, cfg))(t)
	for _, c := range [][2]time.Duration{{time.Hour, 30 * time.Second}, {0, 30 * time.Second}, {time.Second, time.Second}} {
		must(kv.Update(f.ctx, f.JS, "B", &kv.Config{TTL: c[0]}))(t)
		assert.Equal(t, c[1], f.StreamInfo("KV_B").Config.Duplicates)
	}
}

func TestAnUpdateKeepsDenyDeleteAndOtherChoicesOfAnotherClient(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	for name, cfg := range map[string]jetstream.StreamConfig{
		"javascript": {Subjects: []string{"$KV.javascript.>"}, AllowDirect: true},
		"mirror":     {Mirror: mirrorOfHub("KV_B")},
		"read-only": {Sources: []jetstream.StreamSource{
			{Name: "KV_B", SubjectTransforms: []jetstream.SubjectTransform{{Source: "$KV.B.>", Destination: "$KV.read-only.>"}}},
		}},
	} {
		cfg.Name, cfg.MaxMsgsPerSubject, cfg.AllowRollup, cfg.MaxConsumers = "KV_"+name, 1, true, 7
		want := must(f.JS.CreateStream(f.ctx, cfg))(t).CachedInfo().Config

		must(kv.Update(f.ctx, f.JS, name, &kv.Config{History: 5, Mirror: cfg.Mirror, Sources: cfg.Sources}))(t)
		want.MaxMsgsPerSubject = 5
		assert.Equal(t, want, f.OpenStream(cfg.Name).CachedInfo().Config, name)
	}
}

func TestCompactKeepsTheHistoryThatNATSGoRemoves(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	b := f.bucket(&kv.Config{History: 5})
	f.put(b, "k", "v")
	require.NoError(t, b.Delete(f.ctx, "k", nil))

	require.NoError(t, b.Compact(f.ctx, 30*time.Minute))
	assert.Equal(t, []string{"1 PUT k=v", "2 DEL k="}, each(must(b.History(f.ctx, "k"))(t), brief))
	require.NoError(t, must(f.peer().KeyValue(f.ctx, "B"))(t).PurgeDeletes(f.ctx))
	assert.Equal(t, []string{"2 DEL k="}, each(must(b.History(f.ctx, "k"))(t), brief))
}
