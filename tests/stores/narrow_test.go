package stores_test

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/kv"
	"github.com/reprise-go/reprise/jetstream/object"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// watched returns a client of a server, and what counts its publishes whose subjects hold a text.
// The login is empty, or ends in "@".
func watched(t *testing.T, server *natstest.Server, login string, cfg jetstream.Config) (*storeEnv, func(string) int) {
	t.Helper()
	proxy := testkit.NewProxy(t, server.URL())
	return connect(t, login+proxy.Addr(), cfg), func(text string) (count int) {
		for _, frame := range proxy.Frames() {
			if strings.HasSuffix(frame.Op, "PUB") && strings.Contains(frame.Subject, text) {
				count++
			}
		}
		return count
	}
}

func TestAUserWithOnlyTheLeadersGetWorksThroughALeafNode(t *testing.T) {
	t.Parallel()
	d := startDomains(t, "", denying(`"$JS.hub.API.DIRECT.>", "$JS.hub.API.CONSUMER.>"`).Text, "")
	d.far.bucket(nil)
	d.far.store(nil)
	f, sent := watched(t, d.leaf.Server, "u:p@", jetstream.Config{Domain: "hub"})
	b, s := must(kv.Open(f.ctx, f.JS, "B"))(t), f.openStore()

	var refused int
	for round := range 3 {
		must(b.Create(f.ctx, "k", nil, nil))(t)
		assert.ErrorIs(t, errOf(b.Create(f.ctx, "k", nil, nil)), kv.ErrKeyExists)
		require.NoError(t, b.Delete(f.ctx, "k", nil))
		must(s.PutBytes(f.ctx, "o", []byte("v")))(t)
		if round == 0 {
			refused = sent(".DIRECT.") + sent(".CONSUMER.")
		}
	}
	assert.Equal(t, refused, sent(".DIRECT.")+sent(".CONSUMER."), "a refused request is not repeated")
}

func TestAUserWithoutTheInfoPermissionDoesNotAskAtEachCall(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t, denying(`"$JS.API.STREAM.INFO.>", "$JS.API.STREAM.MSG.GET.>"`))
	f, sent := watched(t, server, "u:p@", jetstream.Config{})
	b, s := f.bucket(nil), f.store(nil)

	var refused int
	for round := range 3 {
		assert.ErrorIs(t, errOf(b.Get(f.ctx, "none")), kv.ErrKeyNotFound)
		must(s.PutBytes(f.ctx, "o", []byte("v")))(t)
		assert.Equal(t, "v", f.content(s, "o"))
		if round == 0 {
			refused = sent(".STREAM.INFO.")
		}
	}
	assert.Equal(t, refused, sent(".STREAM.INFO."))
}

func TestMissesDoNotEachWaitForALeaderThatIsSilent(t *testing.T) {
	t.Parallel()
	// Under this prefix, a get from the leader is taken and never answered.
	f := start(t, nil)
	f.bucket(nil)
	nc := f.Conn
	requests := must(nc.Subscribe("silent.>", nil))(t)
	go func() {
		for request, err := range requests.Messages(f.ctx) {
			if err == nil && !strings.Contains(request.Subject, ".MSG.GET.") {
				request.Subject = "$JS.API" + strings.TrimPrefix(request.Subject, "silent")
				_ = nc.PublishMsg(f.ctx, request)
			}
		}
	}()
	require.NoError(t, nc.Flush(f.ctx))
	reader, sent := watched(t, f.Server, "", jetstream.Config{APIPrefix: "silent"})
	b := must(kv.Open(f.ctx, reader.JS, "B"))(t)

	for range 3 {
		ctx, cancel := context.WithTimeout(f.ctx, 2*time.Second)
		assert.ErrorIs(t, errOf(b.Get(ctx, "none")), kv.ErrKeyNotFound)
		cancel()
	}
	assert.Equal(t, 1, sent(".MSG.GET."))
}

func TestHandlesOfOneClientShareTheProbesOfAStore(t *testing.T) {
	t.Parallel()
	a := startAccounts(t, importsAPIParts+importsAsTheyAre)
	a.owner.store(nil)
	f, sent := watched(t, a.server, "importer:p@", jetstream.Config{APIPrefix: "owner"})

	// An empty object has no chunk, so all that goes to such a subject is a probe.
	must(f.openStore().PutBytes(f.ctx, "o", nil))(t)
	probes := sent("$O.O.C.")
	must(f.openStore().PutBytes(f.ctx, "o", nil))(t)
	assert.Equal(t, probes, sent("$O.O.C."))

	must(object.Create(f.ctx, a.importer.JS, "O", nil))(t)
	assert.ErrorIs(t, errOf(f.openStore().PutBytes(f.ctx, "o", nil)), jetstream.ErrWrongStream)
}

func TestAFilteredReadOfThreeReplicasBeyondALeafNode(t *testing.T) {
	t.Parallel()
	cluster := natstest.StartCluster(t, &natstest.Config{Text: "jetstream {domain: hub}\nleafnodes {listen: \"127.0.0.1:-1\"}"})
	listening := regexp.MustCompile(`leafnode connections on 127.0.0.1:(\d+)`).FindAllStringSubmatch(cluster.Servers()[0].Log(), -1)
	require.NotEmpty(t, listening)
	port := must(strconv.Atoi(listening[len(listening)-1][1]))(t) // The server may have been started twice.
	var imports []string
	for _, part := range []string{"STREAM", "CONSUMER.CREATE", "CONSUMER.DELETE", "CONSUMER.MSG"} {
		imports = append(imports, fmt.Sprintf(`{service: {account: LINKED, subject: "$JS.hub.API.%s.>"}, to: "hub.%[1]s.>"}`, part))
	}
	leaf := startLeaf(t, port, fmt.Sprintf(`no_auth_user: linked
		accounts {
			LINKED {jetstream: enabled, users: [{user: linked, password: p}], exports: [{service: "$JS.hub.API.>", response_type: stream}]}
			GUEST {users: [{user: guest, password: p}], imports: [%s]}
		}`, strings.Join(imports, ",")), "account: LINKED")
	far := leaf.toHub()
	b := far.bucket(&kv.Config{Replicas: 3})
	must(cluster.StreamLeader(far.ctx, "KV_B"))(t)
	testkit.Await(far.T, "the link to the hub", func() bool { return errOf(b.Put(far.ctx, "k", nil)) == nil })
	far.put(b, "other", "v", "last", "v")

	t.Run("does not wait for a replica if nothing was written lately", func(t *testing.T) {
		f, sent := watched(t, leaf.Server, "", jetstream.Config{Domain: "hub"})
		b := must(kv.Open(f.ctx, f.JS, "B"))(t)
		testkit.Await(f.T, "a history with one lookup", func() bool {
			before := sent(".CONSUMER.INFO.")
			return errOf(b.History(f.ctx, "k")) == nil && sent(".CONSUMER.INFO.")-before <= 1
		})
	})
	t.Run("needs no import of the consumer's info", func(t *testing.T) {
		f := connect(t, "guest:p@"+leaf.Server.Addr(), jetstream.Config{APIPrefix: "hub"})
		assert.Len(t, must(must(kv.Open(f.ctx, f.JS, "B"))(t).History(f.ctx, "k"))(t), 1)
	})
}
