package object

import (
	"context"
	"sync"
)

// nameLocks makes the writers of one name take turns. The zero value is ready.
type nameLocks struct {
	held sync.Map // From a name to a channel that is closed on its release.
}

func (l *nameLocks) lock(ctx context.Context, name string) (unlock func(), err error) {
	released := make(chan struct{})
	for {
		other, taken := l.held.LoadOrStore(name, released)
		if !taken {
			return func() {
				l.held.Delete(name)
				close(released)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
