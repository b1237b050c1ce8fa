// Package cache lets any number of pages share one slow read. A read runs in the background, so a
// page can be sent without its result, and the next page finds it.
package cache

import (
	"context"
	"sync"
	"time"
)

const (
	// A result stays fresh for freshFactor times as long as it took to read. That keeps the reads
	// of one key to a small share of the time.
	freshFactor = 8
	// retryAfter is how long a failure is cached.
	retryAfter = time.Second
	// abandonAfter is how long a read goes on when nobody asks for it any more.
	abandonAfter = 15 * time.Second
)

// Policy says how a cache spends time and memory.
type Policy struct {
	// A result is used for Fresh before it is read again. One that was slow to read is used for
	// longer, up to Longest.
	Fresh, Longest time.Duration
	// Exact discards a stale result when the next read starts, instead of returning it meanwhile.
	Exact bool
	// Keys is how many keys are remembered, and so how many can be read at once.
	Keys int
}

// Reading is what is known of a key at one moment.
type Reading[V any] struct {
	// Value is the result of the last successful read, and At is when that read began. At is zero
	// if there has been none.
	Value V
	At    time.Time
	// Err is set if the last read has failed.
	Err error
	// Pending is true if the result is stale, or is being read again.
	Pending bool
}

// Cache holds the readings of some keys. It is safe for many goroutines.
type Cache[K comparable, V any] struct {
	lifetime context.Context
	spawn    func(func())
	policy   Policy
	load     func(context.Context, K) (V, error)

	mu      sync.Mutex
	entries map[K]*entry[V]
}

type entry[V any] struct {
	last              Reading[V]
	freshUntil, asked time.Time
	// took is the time of the last read that succeeded.
	took time.Duration
	// read is nil unless one is under way.
	read *read
}

type read struct {
	cancel  context.CancelFunc
	done    chan struct{}
	waiters int
	abandon *time.Timer
}

// New returns a cache that calls load on goroutines that spawn starts. The contexts of those calls
// end with lifetime.
func New[K comparable, V any](lifetime context.Context, spawn func(func()), p Policy, load func(context.Context, K) (V, error)) *Cache[K, V] {
	return &Cache[K, V]{lifetime: lifetime, spawn: spawn, policy: p, load: load, entries: make(map[K]*entry[V])}
}

// Start begins to read a key, unless its result is fresh or on its way.
func (c *Cache[K, V]) Start(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.start(key)
}

// Get is like Start, but also waits for the result until ctx ends. It does not wait if it has an
// older result and the last read took longer than ctx has left.
func (c *Cache[K, V]) Get(ctx context.Context, key K) Reading[V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.start(key)
	deadline, bounded := ctx.Deadline()
	if tooSlow := bounded && !e.last.At.IsZero() && e.took > time.Until(deadline); e.read != nil && !tooSlow {
		c.await(ctx, e.read)
	}
	return e.reading()
}

// Peek returns what is known of a key, and reads nothing.
func (c *Cache[K, V]) Peek(key K) Reading[V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; e != nil && !c.policy.Exact {
		return e.last
	}
	return Reading[V]{}
}

// Expire marks the keys for which changed returns true as stale, and cancels their running reads.
func (c *Cache[K, V]) Expire(changed func(K) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, e := range c.entries {
		if changed(key) {
			e.freshUntil = time.Time{}
			e.dropRead()
		}
	}
}

func (e *entry[V]) reading() Reading[V] {
	r := e.last
	r.Pending = e.read != nil || e.freshUntil.IsZero()
	return r
}

func (e *entry[V]) dropRead() {
	if r := e.read; r != nil {
		e.read = nil
		r.abandon.Stop()
		r.cancel()
		close(r.done)
	}
}

// await releases the lock while it waits.
func (c *Cache[K, V]) await(ctx context.Context, r *read) {
	r.waiters++
	c.mu.Unlock()
	select {
	case <-r.done:
	case <-ctx.Done():
	case <-c.lifetime.Done():
	}
	c.mu.Lock()
	r.waiters--
}

func (c *Cache[K, V]) start(key K) *entry[V] {
	e := c.entries[key]
	if e == nil {
		c.makeRoom()
		e = new(entry[V])
		c.entries[key] = e
	}
	e.asked = time.Now()
	if e.read != nil || e.asked.Before(e.freshUntil) {
		return e
	}
	if e.freshUntil = (time.Time{}); c.policy.Exact {
		e.last = Reading[V]{Err: e.last.Err}
	}
	ctx, cancel := context.WithCancel(c.lifetime)
	r := &read{cancel: cancel, done: make(chan struct{})}
	r.abandon = time.AfterFunc(abandonAfter, func() { c.abandonUnwanted(e, r) })
	e.read = r
	c.spawn(func() { c.run(ctx, key, e, r) })
	return e
}

// makeRoom forgets the key that was asked for longest ago, if the cache is full.
func (c *Cache[K, V]) makeRoom() {
	if len(c.entries) < c.policy.Keys {
		return
	}
	var oldest *entry[V]
	var oldestKey K
	for key, e := range c.entries {
		if oldest == nil || e.asked.Before(oldest.asked) {
			oldest, oldestKey = e, key
		}
	}
	oldest.dropRead()
	delete(c.entries, oldestKey)
}

func (c *Cache[K, V]) abandonUnwanted(e *entry[V], r *read) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case e.read != r:
	case c.lifetime.Err() == nil && (r.waiters > 0 || time.Since(e.asked) < abandonAfter):
		r.abandon.Reset(abandonAfter)
	default:
		e.dropRead()
	}
}

func (c *Cache[K, V]) run(ctx context.Context, key K, e *entry[V], r *read) {
	began := time.Now()
	value, err := c.load(ctx, key)

	c.mu.Lock()
	defer c.mu.Unlock()
	if e.read != r {
		return
	}
	e.dropRead()
	if err != nil {
		e.last.Err, e.freshUntil = err, time.Now().Add(retryAfter)
		return
	}
	e.last, e.took = Reading[V]{Value: value, At: began}, time.Since(began)
	e.freshUntil = time.Now().Add(max(c.policy.Fresh, min(freshFactor*e.took, c.policy.Longest)))
}
