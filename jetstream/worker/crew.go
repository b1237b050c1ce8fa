package worker

import "sync"

// crewSize is how many messages one task asks the server about at one time.
const crewSize = 64

// crew runs functions on goroutines of their own, at most crewSize at once. The zero value is ready.
// Only one goroutine may give it work.
type crew struct {
	sync.WaitGroup
	busy chan struct{}
}

// do waits until the crew has room.
func (c *crew) do(f func()) {
	if c.busy == nil {
		c.busy = make(chan struct{}, crewSize)
	}
	c.busy <- struct{}{}
	c.Go(func() {
		defer func() { <-c.busy }()
		f()
	})
}
