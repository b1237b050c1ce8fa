package worker

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
)

func TestBadInputIsExplained(t *testing.T) {
	handler := func(context.Context, *jetstream.Msg) error { return nil }
	for _, tc := range []struct {
		cfg  Config
		want string
	}{
		{Config{Concurrency: -1}, "negative"},
		{Config{ParkAfter: -1}, "negative"},
		{Config{MaxAttempts: 3}, "DropExhausted"},
		{Config{MaxAge: time.Hour}, "DropExhausted"},
		{Config{DeadLetter: (*deadletter.Queue)(nil)}, "nil pointer"},
		{Config{DeadLetter: new(deadletter.Queue), DropExhausted: true}, "not both"},
		{Config{Middleware: []Middleware{nil}}, "Middleware is nil"},
		{Config{Middleware: []Middleware{func(Handler) Handler { return nil }}}, "handler is nil"},
	} {
		_, err := New(handler, tc.cfg)
		assert.ErrorIs(t, err, jetstream.ErrInvalidConfig)
		assert.ErrorContains(t, err, tc.want)
	}
	_, err := New(nil, Config{})
	assert.ErrorContains(t, err, "handler is nil")

	w, err := New(handler, Config{})
	require.NoError(t, err)
	assert.ErrorContains(t, w.Run(t.Context(), nil), "consumer is nil")
}
