package conn

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/wire"
)

func TestReaderPausesForRepliesOnlyWhileNobodyWaitsForOne(t *testing.T) {
	c := &Conn{cfg: Config{ReconnectBuffer: 1 << 20}, hurry: make(chan struct{}, 1)}
	c.info.Store(new(wire.Info))
	c.requests.sub = new(Sub)
	ask := func(handling Handling) {
		_, err := c.Ask(t.Context(), &wire.Pub{Subject: "s"}, handling, c.NewCall())
		require.NoError(t, err)
	}
	for range 3 {
		ask(Lingering)
	}
	require.Equal(t, 3, c.requests.Commit())
	require.Empty(t, c.hurry)

	ask(Lasting)
	require.Zero(t, c.requests.Commit())
	require.Len(t, c.hurry, 1)
}
