package conn

import (
	"sync"
	"time"

	"github.com/reprise-go/reprise/internal/queue"
)

// EventKind says what has happened to a connection.
type EventKind uint8

// The root package documents the kinds.
const (
	EventConnected EventKind = iota + 1
	EventDisconnected
	EventReconnected
	EventClosed
	EventServersDiscovered
	EventLameDuck
	EventSlowConsumer
	EventError
)

// Event is something that the user may want to hear of.
type Event struct {
	Kind    EventKind
	Server  string
	Subject string
	Dropped uint64
	Err     error
}

// maxQueuedEvents bounds the memory behind a callback that does not return.
const maxQueuedEvents = 1024

// events passes events to the user in order. Its goroutine exists only while there are some.
type events struct {
	deliver func(Event)

	mu        sync.Mutex
	queue     queue.Queue[Event]
	ended     bool
	running   chan struct{} // Closed when the goroutine returns; nil if there is none.
	goroutine uint64
}

// Emit queues an event. It never waits. Nothing follows EventClosed.
func (c *Conn) Emit(event Event) {
	e := &c.events
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ended || e.queue.Len() >= maxQueuedEvents && event.Kind != EventClosed {
		return
	}
	e.ended = event.Kind == EventClosed
	e.queue.Push(event)
	if e.running == nil {
		e.running = make(chan struct{})
		go e.run()
	}
}

func (e *events) run() {
	id := goroutineID()
	for event, more := e.next(id); more; event, more = e.next(id) {
		e.deliver(event)
	}
}

// next returns the next event to the delivering goroutine, whose id it records. If more is false, that
// goroutine must return.
func (e *events) next(id uint64) (event Event, more bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.goroutine = id; e.queue.Len() > 0 {
		return e.queue.Pop(), true
	}
	e.queue.Shrink()
	close(e.running)
	e.running = nil
	return Event{}, false
}

// wait waits up to limit for the queued events to be delivered. It does not wait if it is called from
// the event callback.
func (e *events) wait(limit time.Duration) {
	id := goroutineID()
	e.mu.Lock()
	running, inside := e.running, e.goroutine == id
	e.mu.Unlock()
	if running != nil && !inside {
		select {
		case <-running:
		case <-time.After(limit):
		}
	}
}
