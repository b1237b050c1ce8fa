package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/natstest"
)

func TestRun(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	assert.ElementsMatch(t, []string{
		"easy: shipped on attempt 1",
		"flaky: attempt 1 failed", "flaky: shipped on attempt 2",
		"hopeless: attempt 1 failed", "hopeless: attempt 2 failed", "hopeless: attempt 3 failed",
		"dead letter: hopeless, after 3 attempts: the warehouse does not answer",
	}, strings.Split(strings.TrimSpace(out.String()), "\n"))
}

func TestAStopLosesNoMessageOnItsLastDelivery(t *testing.T) {
	nc, err := reprise.Connect(t.Context(), natstest.Start(t, nil).URL(), nil)
	require.NoError(t, err)
	defer nc.Close()
	js, err := jetstream.New(nc, nil)
	require.NoError(t, err)
	_, err = placeOrders(t.Context(), js, "handled", "left")
	require.NoError(t, err)
	consumer, err := js.CreateOrUpdateConsumer(t.Context(), "ORDERS", jetstream.ConsumerConfig{Durable: "shipping", MaxDeliver: 1})
	require.NoError(t, err)
	dead, err := deadletter.Open(t.Context(), js, "ORDERS", nil)
	require.NoError(t, err)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	require.NoError(t, loop(ctx, consumer, dead, func(*jetstream.Msg) error { stop(); return nil }))

	// The second order is a letter if it was in the batch, and otherwise still to come.
	kept, err := consumer.Fetch(t.Context(), 1, &jetstream.FetchOptions{NoWait: true})
	require.NoError(t, err)
	found := len(kept)
	for letter, err := range dead.List(t.Context(), nil) {
		require.NoError(t, err)
		assert.Equal(t, "left", string(letter.Data))
		found++
	}
	assert.Equal(t, 1, found)
}
