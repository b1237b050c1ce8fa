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

	remote := connectTo(t, leaf.server.URL(), nil, &jetstream.Config{Domain: "hub"})
	assert.Equal(t, "$JS.hub.API", remote.js.APIPrefix())
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		account, err := remote.js.AccountInfo(t.Context())
		require.NoError(c, err)
		assert.Equal(c, "hub", account.Domain)
	}, patience, tick)
	manageRemotely(t, remote, hub)
	assert.ErrorIs(t, errOf(leaf.js.Stream(t.Context(), "S")), jetstream.ErrStreamNotFound)

	nowhere := connectTo(t, leaf.server.URL(), nil, &jetstream.Config{Domain: "nowhere"})
	_, err := nowhere.js.Stream(t.Context(), "S")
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
	assert.Equal(t, "owner.api", guest.js.APIPrefix())
	manageRemotely(t, guest, connectTo(t, "owner:p@"+server.Addr(), nil, nil))
}

// manageRemotely sends each family of requests from remote to the JetStream that is local's own.
func manageRemotely(t *testing.T, remote, local *fixture) {
	t.Helper()
	ctx := t.Context()
	s := remote.stream(jetstream.StreamConfig{AllowDirect: true})
	c := remote.consumer(jetstream.ConsumerConfig{FilterSubject: "s.*"})
	local.store("s.a", "s.b")
	require.NoError(t, errOf(local.js.Consumer(ctx, "S", "C")))

	for _, o := range []*jetstream.GetOptions{nil, {Leader: true}} {
		m, err := s.GetLastMsg(ctx, "s.a", o)
		require.NoError(t, err)
		assert.Equal(t, "1", string(m.Data))
	}
	names, err := collect(remote.js.StreamNames(ctx, nil))
	require.NoError(t, err)
	assert.Equal(t, []string{"S"}, names)
	backlog, err := c.Recount(ctx)
	require.NoError(t, err)
	assert.Equal(t, jetstream.Backlog{Undelivered: 2}, backlog)
}
