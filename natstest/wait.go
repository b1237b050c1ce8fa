package natstest

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// waitTimeout bounds every wait, so that a test fails with a reason instead of hanging.
const waitTimeout = time.Minute

// finalError marks a failure that waiting longer will not fix.
type finalError struct{ error }

// poll calls check until it returns nil or a finalError.
func poll(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	var obstacle error
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if final, ok := errors.AsType[finalError](err); ok {
			return fmt.Errorf("natstest: %s: %w", what, final.error)
		}
		// Keep the previous error if the context cut this check short, because that one says more.
		if obstacle == nil || ctx.Err() == nil {
			obstacle = err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("natstest: %s: %w: %w", what, ctx.Err(), obstacle)
		}
	}
}
