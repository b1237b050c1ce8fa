package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"slices"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/object"
)

const (
	mebibyte   = 1 << 20
	storeName  = "bench"
	objectName = "large"
)

// An objectClient moves the one object of the suite.
type objectClient struct {
	put   func(io.Reader) error
	get   func() (io.ReadCloser, error)
	close func()
}

// transfers holds one client's rounds in one direction.
type transfers struct{ seconds, heapMiB []float64 }

func runObjects(ctx context.Context, o *options) error {
	size := int64(o.scaled(1024)) * mebibyte
	name := fmt.Sprintf("Object of %d MiB", size/mebibyte)
	clients := slices.DeleteFunc([]string{repriseName, natsName}, func(c string) bool { return !o.wants(c) })
	if !o.filter.MatchString(name) || len(clients) == 0 {
		return nil
	}
	s, err := startServer(ctx, plainServer)
	if err != nil {
		return err
	}
	defer s.stop()

	results := map[string]*[2]transfers{repriseName: {}, natsName: {}}
	for round := range o.rounds + 1 {
		for i := range clients {
			client := clients[(i+round)%len(clients)]
			into, size := results[client], size
			if round == 0 {
				into, size = new([2]transfers), min(size, 64*mebibyte)
			}
			err := moveObject(ctx, o, s, client, size, into)
			for tries := 0; client == natsName && overranStream(err) && tries < 3; tries++ {
				fmt.Printf("A put by %s overran the stream's queue, and is done again.\n", client)
				err = moveObject(ctx, o, s, client, size, into)
			}
			if err != nil {
				return fmt.Errorf("%s, %s: %w", name, client, err)
			}
		}
	}

	t := table{title: "Object store on disk", columns: []string{
		"Workload", "Times the throughput", "Peak heap, MiB", "MiB/s", "nats.go: peak heap, MiB", "nats.go: MiB/s",
	}}
	rate := func(t transfers) string { return figure(float64(size) / mebibyte / median(t.seconds)) }
	for i, direction := range []string{"put", "get"} {
		ours, peer := results[repriseName][i], results[natsName][i]
		t.row(name+", "+direction, atLeast(medianRatio(peer.seconds, ours.seconds), 0.95),
			atMost(ours.peak(), 64), rate(ours), figure(peer.peak()), rate(peer))
	}
	return nil
}

// overranStream reports whether a put by nats.go failed by sending too fast, which it can because
// its window is not bounded in bytes.
func overranStream(err error) bool {
	const tooManyRequests = 10167
	refusal, ok := errors.AsType[*natsjs.APIError](err)
	return ok && refusal.ErrorCode == tooManyRequests || errors.Is(err, natsjs.ErrTooManyStalledMsgs)
}

// moveObject puts an object into a new store and gets it back. Both clients check its digest.
func moveObject(ctx context.Context, o *options, s *server, client string, size int64, into *[2]transfers) (err error) {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	if _, err := s.admin.js.CreateObjectStore(ctx, natsjs.ObjectStoreConfig{Bucket: storeName}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.admin.js.DeleteObjectStore(ctx, storeName)) }()
	open := openNATSObjects
	if client == repriseName {
		open = openRepriseObjects
	}
	c, err := open(ctx, s.endpoint)
	if err != nil {
		return err
	}
	defer c.close()

	stopProfile, err := o.profiler.start(client)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopProfile()) }()
	content := io.LimitReader(newNoise(), size)
	if err := into[0].measure(func() error { return c.put(content) }); err != nil {
		return err
	}
	return into[1].measure(func() error {
		r, err := c.get()
		if err != nil {
			return err
		}
		defer r.Close()
		// The wrappers make both clients go through Read, with the same buffer.
		n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{r}, make([]byte, 128<<10))
		if err == nil && n != size {
			err = fmt.Errorf("got %d bytes of %d", n, size)
		}
		return err
	})
}

func openRepriseObjects(ctx context.Context, at endpoint) (*objectClient, error) {
	c, err := dialReprise(ctx, at)
	if err != nil {
		return nil, err
	}
	var store *object.Store
	js, err := jetstream.New(c.nc, nil)
	if err == nil {
		store, err = object.Open(ctx, js, storeName)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return &objectClient{
		put:   func(r io.Reader) error { _, err := store.Put(ctx, objectName, r, nil); return err },
		get:   func() (io.ReadCloser, error) { return store.Get(ctx, objectName, nil) },
		close: c.close,
	}, nil
}

func openNATSObjects(ctx context.Context, at endpoint) (*objectClient, error) {
	c, err := dialNATS(at, natsDefault)
	if err != nil {
		return nil, err
	}
	store, err := c.js.ObjectStore(ctx, storeName)
	if err != nil {
		c.close()
		return nil, err
	}
	return &objectClient{
		put:   func(r io.Reader) error { _, err := store.Put(ctx, natsjs.ObjectMeta{Name: objectName}, r); return err },
		get:   func() (io.ReadCloser, error) { return store.Get(ctx, objectName) },
		close: c.close,
	}, nil
}

// measure times a transfer, and samples the whole process's heap, garbage included, each millisecond.
func (t *transfers) measure(transfer func() error) error {
	runtime.GC()
	done, peak := make(chan struct{}), make(chan uint64)
	go func() {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		var most uint64
		for tick := time.Tick(time.Millisecond); ; {
			metrics.Read(sample)
			most = max(most, sample[0].Value.Uint64())
			select {
			case <-tick:
			case <-done:
				peak <- most
				return
			}
		}
	}()
	start := time.Now()
	err := transfer()
	took := time.Since(start)
	close(done)
	if heap := <-peak; err == nil {
		t.seconds, t.heapMiB = append(t.seconds, took.Seconds()), append(t.heapMiB, float64(heap)/mebibyte)
	}
	return err
}

func (t *transfers) peak() float64 {
	if len(t.heapMiB) == 0 {
		return median(nil)
	}
	return slices.Max(t.heapMiB)
}

// noise is an endless reader that costs no more than a copy.
type noise struct{ block, unread []byte }

func newNoise() *noise {
	n := &noise{block: make([]byte, mebibyte+1)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(n.block) // It never fails.
	return n
}

func (n *noise) Read(p []byte) (int, error) {
	if len(n.unread) == 0 {
		n.unread = n.block
	}
	copied := copy(p, n.unread)
	n.unread = n.unread[copied:]
	return copied, nil
}
