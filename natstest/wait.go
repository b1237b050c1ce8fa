package natstest

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// patience turns a wait that would hang a test into an error with a cause.
const patience = time.Minute

// finalError marks a failure that waiting does not cure.
type finalError struct{ error }

// poll calls check until it returns nil or a finalError.
func poll(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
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
		// A check that the context cut short says less than the one before it.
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
