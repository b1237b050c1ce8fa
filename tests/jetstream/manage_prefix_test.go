package jetstream_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
)

func TestManagingAnotherDomain(t *testing.T) {
	t.Parallel()
	port := natstest.ReservePort(t)
	hub := start(t, &natstest.Config{Text: fmt.Sprintf(`
		jetstream { domain: hub }
		leafnodes { listen: "127.0.0.1:%d" }`, port)})
	leaf := start(t, &natstest.Config{Text: fmt.Sprintf(`
		jetstream { domain: leaf }
		leafnodes { remotes = [{url: "nats://127.0.0.1:%d"}] }`, port)})

	remote := connectTo(t, leaf.Server.URL(), nil, &jetstream.Config{Domain: "hub"})
	assert.Equal(t, "$JS.hub.API", remote.JS.APIPrefix())
	remote.AwaitJetStream()
	account, err := remote.JS.AccountInfo(t.Context())
	require.NoError(t, err)
	require.Equal(t, "hub", account.Domain)
	manageRemotely(t, remote, hub)
	assert.ErrorIs(t, errOf(leaf.JS.Stream(t.Context(), "S")), jetstream.ErrStreamNotFound)

	nowhere := connectTo(t, leaf.Server.URL(), nil, &jetstream.Config{Domain: "nowhere"})
	_, err = nowhere.JS.Stream(t.Context(), "S")
	assert.ErrorIs(t, err, jetstream.ErrNotEnabled)
	assert.ErrorContains(t, err, "$JS.nowhere.API")
}

func TestManagingAnotherAccount(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t, &natstest.Config{Text: `accounts {
		OWNER { jetstream: on, users = [{user: owner, password: p}], exports = [{service: "$JS.API.>"}] }
		GUEST { users = [{user: guest, password: p}], imports = [{service: {account: OWNER, subject: "$JS.API.>"}, to: "owner.api.>"}] }
	}`})
	guest := connectTo(t, "guest:p@"+server.Addr(), nil, &jetstream.Config{APIPrefix: "owner.api."})
	assert.Equal(t, "owner.api", guest.JS.APIPrefix())
	manageRemotely(t, guest, connectTo(t, "owner:p@"+server.Addr(), nil, nil))
}

// manageRemotely sends each family of requests from remote to the JetStream that is local's own.
func manageRemotely(t *testing.T, remote, local *streamEnv) {
	t.Helper()
	ctx := t.Context()
	s := remote.CreateStream(jetstream.StreamConfig{AllowDirect: true})
	c := remote.CreateConsumer(jetstream.ConsumerConfig{FilterSubject: "s.*"})
	local.store("s.a", "s.b")
	require.NoError(t, errOf(local.JS.Consumer(ctx, "S", "C")))

	for _, o := range []*jetstream.GetOptions{nil, {Leader: true}} {
		m, err := s.GetLastMsg(ctx, "s.a", o)
		require.NoError(t, err)
		assert.Equal(t, "1", string(m.Data))
	}
	names, err := collect(remote.JS.StreamNames(ctx, nil))
	require.NoError(t, err)
	assert.Equal(t, []string{"S"}, names)
	backlog, err := c.Recount(ctx)
	require.NoError(t, err)
	assert.Equal(t, jetstream.Backlog{Undelivered: 2}, backlog)
}
