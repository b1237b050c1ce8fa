package service_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/service"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// allowing configures the user stock, who may only subscribe to some subjects and reply.
// A client without a login may do anything.
func allowing(subjects ...string) string {
	return fmt.Sprintf(`no_auth_user: caller
		authorization { users: [
			{user: caller, password: secret}
			{user: stock, password: secret, permissions: {subscribe: ["%s"], allow_responses: true}}
		] }`, strings.Join(subjects, `", "`))
}

func asStock(url string) string { return strings.Replace(url, "://", "://stock:secret@", 1) }

func TestTheDocumentedPermissionsSuffice(t *testing.T) {
	t.Parallel()
	url := startServer(t, allowing("level", "$SRV.*", "$SRV.*.stock", "$SRV.*.stock.*")).URL()
	in, caller := serve(t, asStock(url), service.Config{}, service.Endpoint{Name: "level", Handler: echo}), connect(t, url)
	assert.Equal(t, "17", call(t, caller, "level", "17"))
	assert.Contains(t, call(t, caller, "$SRV.INFO.stock."+in.Info().ID, ""), `"subject":"level"`)
	in.stop()
	require.NoError(t, in.result())
	assert.Empty(t, in.log.String())
}

func TestARefusedEndpointFailsTheStart(t *testing.T) {
	t.Parallel()
	url := startServer(t, allowing("level", "$SRV.>")).URL()
	in := launch(t, connect(t, asStock(url)), service.Config{},
		service.Endpoint{Name: "level", Handler: echo}, service.Endpoint{Name: "audit", Handler: echo})
	var refusal *reprise.PermissionError
	require.ErrorAs(t, in.WaitReady(patient(t)), &refusal)
	assert.Equal(t, "audit", refusal.Subject)
	assert.ErrorIs(t, in.result(), reprise.ErrPermission)
	_, err := connect(t, url).Request(patient(t), "level", nil)
	assert.ErrorIs(t, err, reprise.ErrNoResponders, "no subscription is left behind")
}

func TestARevokedEndpointEndsRun(t *testing.T) {
	t.Parallel()
	server := startServer(t, allowing("level", "$SRV.>"))
	in := serve(t, asStock(server.URL()), service.Config{}, service.Endpoint{Name: "level", Handler: echo})
	require.NoError(t, server.Reload(patient(t), allowing("$SRV.>")))
	assert.ErrorIs(t, in.result(), reprise.ErrPermission)
}

func TestAnEndpointAboveTheLimitOfSubscriptionsFailsTheStart(t *testing.T) {
	t.Parallel()
	in := launch(t, connect(t, startServer(t, "max_subscriptions: 1").URL()), service.Config{},
		service.Endpoint{Name: "level", Handler: echo}, service.Endpoint{Name: "audit", Handler: echo})
	err := in.WaitReady(patient(t))
	assert.ErrorIs(t, err, reprise.ErrMaxSubscriptions)
	assert.ErrorContains(t, err, `endpoint "audit"`)
}

func TestRefusedDiscoveryIsOnlyLogged(t *testing.T) {
	t.Parallel()
	url := startServer(t, allowing("level")).URL()
	in := serve(t, asStock(url), service.Config{}, service.Endpoint{Name: "level", Handler: echo})
	testkit.Await(t, "nine warnings", func() bool { return strings.Count(in.log.String(), "cannot be discovered") == 9 })
	assert.Equal(t, "17", call(t, connect(t, url), "level", "17"))
	assert.NoError(t, in.Health())
}

func TestEndpointsCanBeAddedDuringRun(t *testing.T) {
	t.Parallel()
	url := startServer(t, allowing("level", "$SRV.>")).URL()
	in, caller := serve(t, asStock(url), service.Config{}), connect(t, url)

	require.ErrorIs(t, in.Add(patient(t), service.Endpoint{Name: "audit", Handler: echo}), reprise.ErrPermission)
	require.NoError(t, in.Add(patient(t), service.Endpoint{Name: "level", Handler: echo}))
	assert.Equal(t, "17", call(t, caller, "level", "17"))
	require.ErrorIs(t, in.Add(patient(t), service.Endpoint{Name: "level", Handler: echo}), reprise.ErrInvalidConfig)

	in.stop()
	require.NoError(t, in.result())
	require.ErrorIs(t, in.Add(patient(t), service.Endpoint{Name: "late", Handler: echo}), service.ErrNotRunning)
	assert.Equal(t, []service.EndpointInfo{{Name: "level", Subject: "level", Queue: "q", Metadata: map[string]string{}}}, in.Info().Endpoints)
}

func TestReadinessFollowsTheLink(t *testing.T) {
	t.Parallel()
	url := startServer(t, "").URL()
	proxy, caller := testkit.NewProxy(t, url), connect(t, url)
	proxy.Refuse()
	nc := connectWith(t, proxy.URL(), reprise.Config{RetryFirstConnect: true})

	abandoned := launch(t, nc, service.Config{})
	abandoned.stop()
	assert.NoError(t, abandoned.result())
	assert.ErrorIs(t, abandoned.WaitReady(patient(t)), service.ErrNotRunning)

	in := launch(t, nc, service.Config{}, service.Endpoint{Name: "level", Handler: echo})
	attempts := proxy.Attempts()
	testkit.Await(t, "further dials", func() bool { return proxy.Attempts() > attempts+2 })
	assert.ErrorIs(t, in.Health(), service.ErrNotRunning)
	proxy.Resume()
	require.NoError(t, in.WaitReady(patient(t)))
	assert.NoError(t, in.Health())
	assert.Equal(t, "before", call(t, caller, "level", "before"))

	proxy.Refuse()
	proxy.Cut()
	testkit.Await(t, "the outage", func() bool { return in.Health() != nil })
	assert.ErrorIs(t, in.Health(), reprise.ErrDisconnected)
	proxy.Resume()
	settle(t, nc, caller)
	assert.NoError(t, in.Health())
	assert.Contains(t, call(t, caller, "$SRV.STATS.stock."+in.Info().ID, ""), `"num_requests":1`)
}

func TestAServiceRunsOnceWithTheValuesOfItsContext(t *testing.T) {
	t.Parallel()
	type key struct{}
	nc := connect(t, startServer(t, "").URL())
	s, err := service.New(service.Config{Name: "stock", Version: "1.0.0"})
	require.NoError(t, err)
	require.NoError(t, s.Add(t.Context(), service.Endpoint{Name: "value", Handler: func(ctx context.Context, _ *msg.Msg) (*msg.Msg, error) {
		return &msg.Msg{Data: fmt.Append(nil, ctx.Value(key{}))}, nil
	}}))
	require.ErrorContains(t, s.Run(t.Context(), nil), "needs a connection")

	ctx, stop := context.WithCancel(context.WithValue(t.Context(), key{}, "kept"))
	stopped := make(chan error)
	go func() { stopped <- s.Run(ctx, nc) }()
	require.NoError(t, s.WaitReady(patient(t)))
	require.ErrorContains(t, s.Run(ctx, nc), "has been run before")
	assert.Equal(t, "kept", call(t, nc, "value", ""))
	stop()
	assert.NoError(t, testkit.Receive(t, stopped))
}
