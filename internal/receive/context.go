package receive

import (
	"context"

	"github.com/reprise-go/reprise/internal/conn"
)

type connKey struct{}

// WithConn returns a context for work on deliveries that have come by a connection.
func WithConn(ctx context.Context, c *conn.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, c)
}

// ConnOf returns the connection that [WithConn] has put into ctx, or nil.
func ConnOf(ctx context.Context) *conn.Conn {
	c, _ := ctx.Value(connKey{}).(*conn.Conn)
	return c
}
