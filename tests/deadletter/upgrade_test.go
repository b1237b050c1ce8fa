package deadletter_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/natstest"
)

func TestAQueueWithoutDirectGetsGainsThemAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	f := setUp(t, natstest.Start(t, nil).URL(), jetstream.StreamConfig{}, &deadletter.Config{MaxBytes: 1 << 20})
	want, cfg := f.fill("C", 3), f.StreamInfo(letterStream).Config
	require.True(t, cfg.AllowDirect)
	f.allowDirect(false)

	assert.Equal(t, want, f.open(f.JS, mustExist).ids(nil))
	assert.False(t, f.StreamInfo(letterStream).Config.AllowDirect, "a reader changes nothing")
	assert.Equal(t, want, f.open(f.JS, nil).ids(nil))
	assert.Equal(t, cfg, f.StreamInfo(letterStream).Config)
}

func TestBulkWorkNeedsNoOptionalPermission(t *testing.T) {
	t.Parallel()
	for name, direct := range map[string]bool{"direct gets are refused": true, "the update is refused": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, server := t.Context(), natstest.Start(t, &natstest.Config{Text: `
				authorization { users: [
					{user: admin, password: a}
					{user: operator, password: o, permissions: {subscribe: "_INBOX.>", publish: [
						"$JS.API.STREAM.INFO.REPRISE_DEAD_S", "$JS.API.STREAM.MSG.GET.REPRISE_DEAD_S",
						"$JS.API.STREAM.MSG.DELETE.REPRISE_DEAD_S", "$JS.API.STREAM.PURGE.REPRISE_DEAD_S",
						"$REPRISE.RETRY.S.>", "$JS.API.STREAM.INFO.` + retries.Name() + `", "s.>"]}}
				]}`})
			admin := setUp(t, "admin:a@"+server.Addr(), jetstream.StreamConfig{}, nil)
			admin.retryStream(retries)
			admin.allowDirect(direct)
			want := admin.fill("C", 700)

			f := admin.open(connect(t, "operator:o@"+server.Addr()).JS, nil)
			assert.Equal(t, want, f.ids(nil))
			groups, err := f.q.Summarize(ctx, nil)
			require.NoError(t, err)
			assert.Equal(t, len(want), groups[0].Count)
			n, err := f.q.Purge(ctx, &deadletter.Filter{MaxID: 100})
			require.NoError(t, err)
			assert.Equal(t, 100, n)
			assert.Equal(t, 100, f.replay(&deadletter.Filter{MaxID: 200}, &deadletter.ReplayOptions{Rate: -1, Republish: true}))
			assert.Equal(t, 500, f.replay(nil, unlimited))
			assert.Equal(t, 3, strings.Count(server.Log(), "Publish Violation"), "that one, and the infos of the source and of the consumer")
		})
	}
}
