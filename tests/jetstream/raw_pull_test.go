package jetstream_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
)

func TestPlainRequestPullsAMessage(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.CreateStream(jetstream.StreamConfig{})
	c := f.CreateConsumer(jetstream.ConsumerConfig{Durable: "raw"})
	f.store("s.new")

	m, err := c.Client().Conn().Request(t.Context(), "$JS.API.CONSUMER.MSG.NEXT.S.raw", nil)
	require.NoError(t, err)
	assert.Equal(t, "s.new", m.Subject)
	assert.Contains(t, m.Reply, "$JS.ACK.S.raw.1.1.1.")
}
