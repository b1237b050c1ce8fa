package worker

import "sync"

// maxGroupSize is how many messages one task asks the server about at one time.
const maxGroupSize = 64

// boundedGroup runs functions on goroutines of their own, at most maxGroupSize at once. The zero value
// is ready. Only one goroutine may call do.
type boundedGroup struct {
	sync.WaitGroup
	busy chan struct{}
}

// do starts f, after waiting until the group has room for it.
func (g *boundedGroup) do(f func()) {
	if g.busy == nil {
		g.busy = make(chan struct{}, maxGroupSize)
	}
	g.busy <- struct{}{}
	g.Go(func() {
		defer func() { <-g.busy }()
		f()
	})
}
