package stores_test

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/object"
	"github.com/reprise-go/reprise/natstest"
)

const (
	importsUnderPrefix = `{service: {account: OWNER, subject: "$O.>"}, to: "owner.$O.>"}`
	// With this import, a subject under the prefix that is no request of the API gets no answer at all.
	importsWholeAPI = `{service: {account: OWNER, subject: "$JS.API.>"}, to: "owner.>"},`
	importsAPIParts = `{service: {account: OWNER, subject: "$JS.API.STREAM.>"}, to: "owner.STREAM.>"},
		{service: {account: OWNER, subject: "$JS.API.CONSUMER.>"}, to: "owner.CONSUMER.>"},`
	importsAsTheyAre = `{service: {account: OWNER, subject: "$O.>"}}`
)

// accounts are clients of an account that exports its JetStream, and of one that imports it.
type accounts struct {
	server          *natstest.Server
	owner, importer *storeEnv
	// guest is of the importer's account, and reaches the owner's JetStream.
	guest *storeEnv
}

func startAccounts(t *testing.T, imports string) accounts {
	t.Helper()
	server := natstest.Start(t, &natstest.Config{Text: fmt.Sprintf(`accounts {
		OWNER {
			jetstream: {max_file: 2MB}, users: [{user: owner, password: p}]
			exports: [{service: "$JS.API.>", response_type: stream}, {service: "$O.>"}]
		}
		IMPORTER {
			jetstream: enabled, users: [{user: importer, password: p}]
			imports: [%s]
		}
	}`, imports)})
	return accounts{
		server:   server,
		owner:    connect(t, "owner:p@"+server.Addr(), jetstream.Config{}),
		importer: connect(t, "importer:p@"+server.Addr(), jetstream.Config{}),
		guest:    connect(t, "importer:p@"+server.Addr(), jetstream.Config{APIPrefix: "owner", Timeout: patience / 15}),
	}
}

func (f *storeEnv) openStore() *object.Store {
	f.T.Helper()
	return must(object.Open(f.ctx, f.JS, "O"))(f.T)
}

// writes makes each kind of change, each as the first of a new handle.
func (f *storeEnv) writes() []error {
	return []error{
		errOf(f.openStore().PutBytes(f.ctx, "o", noise(300_000))),
		errOf(f.openStore().PutBytes(f.ctx, "empty", nil)),
		errOf(f.openStore().UpdateMeta(f.ctx, "o", object.Meta{Description: "d"})),
		errOf(f.openStore().AddLink(f.ctx, "link", object.Link{Name: "o"})),
		errOf(f.openStore().Rename(f.ctx, "o", "moved")),
		f.openStore().Delete(f.ctx, "empty"),
	}
}

func (f *storeEnv) assertWritten() {
	f.T.Helper()
	s := f.openStore()
	assert.Equal(f.T, []string{"link", "moved"}, names(must(s.List(f.ctx))(f.T)))
	assert.Equal(f.T, noise(300_000), must(s.GetBytes(f.ctx, "moved"))(f.T))
}

func TestAPutThroughAnAPIPrefixReachesTheStoreThatWasOpened(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		imports  string
		namesake bool
	}{
		"imported under the prefix, with a namesake": {importsWholeAPI + importsUnderPrefix, true},
		"imported both ways, with a namesake":        {importsWholeAPI + importsUnderPrefix + "," + importsAsTheyAre, true},
		"imported under the prefix":                  {importsWholeAPI + importsUnderPrefix, false},
		"imported as they are":                       {importsAPIParts + importsAsTheyAre, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := startAccounts(t, c.imports)
			a.owner.store(nil)
			if c.namesake {
				a.importer.store(nil)
			}
			for _, err := range a.guest.writes() {
				require.NoError(t, err)
			}
			a.owner.assertWritten()
			a.guest.assertWritten()
			if c.namesake {
				assert.Zero(t, a.importer.StreamInfo("OBJ_O").State.LastSeq)
			}
		})
	}
}

func TestAFullAccountCanBeEmptiedThroughAnAPIPrefix(t *testing.T) {
	t.Parallel()
	a := startAccounts(t, importsWholeAPI+importsUnderPrefix)
	f := a.guest
	must(f.store(nil).PutBytes(f.ctx, "o", noise(1<<20)))(t)
	must(a.owner.JS.CreateStream(f.ctx, jetstream.StreamConfig{Name: "FILL"}))(t)
	for _, size := range []int{100_000, 1000, 10} {
		for full := false; !full; {
			full = errOf(a.owner.JS.Publish(f.ctx, "FILL", noise(size), nil)) != nil
		}
	}

	assert.ErrorIs(t, errOf(f.openStore().PutBytes(f.ctx, "p", noise(1000))), jetstream.ErrInsufficientResources)
	require.NoError(t, f.openStore().Delete(f.ctx, "o"))
	must(f.openStore().PutBytes(f.ctx, "p", noise(1000)))(t)
}

func TestObjectsOfAnotherAccountBothWaysWithNATSGo(t *testing.T) {
	t.Parallel()
	a := startAccounts(t, importsWholeAPI+importsAsTheyAre)
	s := a.guest.store(nil)
	nc := must(nats.Connect(a.guest.URL))(t)
	defer nc.Close()
	theirs := must(must(natsjs.NewWithAPIPrefix(nc, "owner"))(t).ObjectStore(a.guest.ctx, "O"))(t)

	must(theirs.PutString(a.guest.ctx, "theirs", "1"))(t)
	assert.Equal(t, "1", a.guest.content(s, "theirs"))
	info := must(s.PutBytes(a.guest.ctx, "ours", []byte("2")))(t)
	assert.Equal(t, info.Digest, must(theirs.GetInfo(a.guest.ctx, "ours"))(t).Digest)
}

func TestAWriteThatWouldReachANamesakeIsRefused(t *testing.T) {
	t.Parallel()
	type clients struct{ opened, namesake, writer *storeEnv }
	for name, setUp := range map[string]func(*testing.T) clients{
		"of the importer, and not the store": func(t *testing.T) clients {
			a := startAccounts(t, importsAPIParts)
			return clients{a.owner, a.importer, a.guest}
		},
		"of the importer too": func(t *testing.T) clients {
			a := startAccounts(t, importsAPIParts+importsAsTheyAre)
			return clients{a.owner, a.importer, a.guest}
		},
		"on the writer's leaf node": func(t *testing.T) clients {
			d := startDomains(t, "", "", "")
			return clients{d.hub, d.leaf, d.far}
		},
		"on the writer's leaf node, and not the store": func(t *testing.T) clients {
			d := startDomains(t, "", "", `deny_exports: "$O.>", deny_imports: "$O.>"`)
			return clients{d.hub, d.leaf, d.far}
		},
		"on the hub": func(t *testing.T) clients {
			d := startDomains(t, "", "", "")
			return clients{d.leaf, d.far, connect(t, d.leaf.URL, jetstream.Config{})}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := setUp(t)
			must(c.opened.store(nil).PutBytes(c.opened.ctx, "o", []byte("v")))(t)
			c.namesake.store(nil)

			f, s := c.writer, c.writer.openStore()
			deleted := make(chan error)
			go func() { deleted <- s.Delete(f.ctx, "o") }()
			for _, err := range []error{errOf(s.PutBytes(f.ctx, "o", []byte("new"))), <-deleted} {
				assert.ErrorIs(t, err, jetstream.ErrWrongStream)
				assert.ErrorContains(t, err, "same name")
			}
			assert.Equal(t, "v", f.content(s, "o"))
			assert.Zero(t, c.namesake.StreamInfo("OBJ_O").State.LastSeq)
		})
	}
}

func TestStoresOfOneNameInDomainsThatAreKeptApart(t *testing.T) {
	t.Parallel()
	d := startDomains(t, "", "", `deny_exports: "$O.>", deny_imports: "$O.>"`)
	near, far := d.leaf.store(nil), d.hub.store(nil)
	must(near.PutBytes(d.leaf.ctx, "o", []byte("leaf")))(t)
	must(far.PutBytes(d.hub.ctx, "o", []byte("hub")))(t)
	assert.Equal(t, "leaf", d.leaf.content(near, "o"))
	assert.Equal(t, "hub", d.far.content(d.far.openStore(), "o"))
}

func TestWritesThroughAMirrorOfAStoreGoByItsOrigin(t *testing.T) {
	t.Parallel()
	d := startDomains(t, "", "", "")
	d.far.store(nil)
	f := d.leaf
	must(f.JS.CreateStream(f.ctx, jetstream.StreamConfig{Name: "OBJ_O", Mirror: mirrorOfHub("OBJ_O"), AllowRollup: true}))(t)
	s := f.openStore()
	for round := range 20 {
		must(s.PutBytes(f.ctx, "o", []byte("old")))(t)
		must(s.PutBytes(f.ctx, "o", []byte("new")))(t)
		require.NoError(t, s.Delete(f.ctx, "o"), round)
	}
	assert.Equal(t, 1, d.hub.Messages("OBJ_O"), "only a tombstone is left")
}
