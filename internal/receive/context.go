package receive

import (
	"context"

	"github.com/reprise-go/reprise/internal/conn"
)

type connKey struct{}

// WithConn returns a context that carries the connection on which the deliveries being handled arrived.
func WithConn(ctx context.Context, c *conn.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, c)
}

// ConnOf returns the connection that [WithConn] has put into ctx, or nil.
func ConnOf(ctx context.Context) *conn.Conn {
	c, _ := ctx.Value(connKey{}).(*conn.Conn)
	return c
}
