package jetstream_test

import (
	"context"
	"net"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
)

// oldLeaf makes a server introduce itself as 2.10, like an old leaf node in front of a newer hub.
type oldLeaf struct{ net.Conn }

var (
	infoVersion = regexp.MustCompile(`"version":"2\.\d\d`)
	infoLevel   = regexp.MustCompile(`"api_lvl":\d`)
)

func (oldLeaf) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	link, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return oldLeaf{link}, nil
}

func (l oldLeaf) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	copy(p, infoVersion.ReplaceAll(p[:n], []byte(`"version":"2.10`)))
	copy(p, infoLevel.ReplaceAll(p[:n], []byte(`"api_lvl":0`)))
	return n, err
}

func TestPublishGoesByTheLevelOfARemoteJetStream(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	ctx := t.Context()
	hub := natstest.Start(t, &natstest.Config{Text: "jetstream { domain: hub }"})
	nc, err := reprise.Connect(ctx, hub.URL(), &reprise.Config{Dialer: oldLeaf{}})
	require.NoError(t, err)
	defer nc.Close()
	local, err := jetstream.New(nc, &jetstream.Config{Timeout: patience})
	require.NoError(t, err)
	remote, err := jetstream.New(nc, &jetstream.Config{Domain: "hub", Timeout: patience})
	require.NoError(t, err)
	require.NoError(t, errOf(remote.CreateStream(ctx, jetstream.StreamConfig{Name: "S", AllowMsgTTL: true})))

	expiring := &jetstream.PublishOptions{TTL: time.Hour}
	require.ErrorIs(t, errOf(local.Publish(ctx, "S", nil, expiring)), jetstream.ErrUnsupported)
	before := nc.Stats().OutMsgs
	for range 3 {
		require.NoError(t, errOf(remote.Publish(ctx, "S", nil, expiring)))
	}
	assert.EqualValues(t, 3+1, nc.Stats().OutMsgs-before, "the level is asked for once")
}
