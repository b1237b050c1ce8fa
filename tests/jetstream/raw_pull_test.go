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
	f.stream(jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}})
	c := f.consumer(jetstream.ConsumerConfig{Durable: "raw"})
	f.store("orders.new")

	m, err := c.Client().Conn().Request(t.Context(), "$JS.API.CONSUMER.MSG.NEXT.ORDERS.raw", nil)
	require.NoError(t, err)
	assert.Equal(t, "orders.new", m.Subject)
	assert.Contains(t, m.Reply, "$JS.ACK.ORDERS.raw.1.1.1.")
}
