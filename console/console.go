// Package console is a web console for retries and dead letters: an [http.Handler] that an
// application mounts under any prefix.
//
// It shows each consumer's backlog and problems, its waiting retries and its dead letters, and the
// errors behind them. With [Config.AllowChanges] it also runs and cancels retries, replays and
// deletes dead letters, and pauses keys. It has no login of its own: put it behind the
// application's login, and use [Config.Authorize] to say who may do what.
package console

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
)

// New returns a console for the streams that js can reach. cfg may be nil.
//
// For its charts, the console reads the consumers' counts twice a minute, whether or not a page is
// open. It stops when the connection closes.
//
// The handler is also an [io.Closer]. Close stops the console sooner. It also stops any running
// changes, and waits until they have finished the messages that they had started on.
func New(js *jetstream.Client, cfg *Config) (http.Handler, error) {
	if js == nil {
		return nil, fmt.Errorf("%w: the console's JetStream client is nil", jetstream.ErrInvalidConfig)
	}
	checked, err := cfg.checked()
	if err != nil {
		return nil, err
	}
	c := &console{js: js, cfg: checked, downloads: make(semaphore, downloadsAtOnce)}
	c.lifetime, c.end = context.WithCancel(context.Background())
	c.readings = c.newReadings()
	c.handler = c.guard(c.routes())
	c.spawn(c.keepHistory)
	c.spawn(func() {
		select {
		case <-js.Conn().Done():
			c.end()
		case <-c.lifetime.Done():
		}
	})
	return c, nil
}

type console struct {
	js      *jetstream.Client
	cfg     Config
	handler http.Handler

	// lifetime is the context of all background work, and end cancels it. spawning ensures that
	// each spawn happens either before or after Close.
	lifetime   context.Context
	end        context.CancelFunc
	spawning   sync.Mutex
	background sync.WaitGroup

	readings
	changes   changeLog
	downloads semaphore
}

func (c *console) routes() http.Handler {
	const (
		letters  = "/streams/{stream}/letters"
		consumer = "/streams/{stream}/consumers/{consumer}"
		retries  = consumer + "/retries"
	)
	mux := http.NewServeMux()
	route := func(method, path string, serve func(*visit) error) {
		mux.Handle(method+" "+c.cfg.Prefix+path, c.visits(serve))
	}
	route("GET", "/{$}", (*visit).showOverview)
	route("GET", consumer, (*visit).showConsumer)
	route("POST", consumer+"/keys", (*visit).changeKey)
	for _, queue := range []string{letters, retries} {
		route("GET", queue, (*visit).showList)
		route("POST", queue, (*visit).changeMessages)
		route("GET", queue+"/confirm", (*visit).showConfirmation)
		route("GET", queue+"/{id}", (*visit).showMessage)
		route("GET", queue+"/{id}/body", (*visit).downloadBody)
	}
	route("GET", "/changes", (*visit).showChanges)
	route("GET", "/changes/{change}", (*visit).showChange)
	route("POST", "/changes/{change}/stop", (*visit).stopChange)
	route("GET", "/", func(*visit) error { return notFound("The console has no page at this address.") })
	mux.HandleFunc("GET "+c.cfg.Prefix+"/assets/{name}", serveAsset)
	if c.cfg.Prefix != "" {
		mux.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "404: the console is mounted under "+c.cfg.Prefix+"/, and needs the whole path of a request", http.StatusNotFound)
		})
	}
	return mux
}

func (c *console) ServeHTTP(w http.ResponseWriter, r *http.Request) { c.handler.ServeHTTP(w, r) }

func (c *console) Close() error {
	c.spawning.Lock()
	c.end()
	c.spawning.Unlock()
	c.background.Wait()
	return nil
}

// spawn runs work in the background. Close waits for work that was spawned before it. Work that is
// spawned later finds lifetime already cancelled.
func (c *console) spawn(work func()) {
	c.spawning.Lock()
	defer c.spawning.Unlock()
	if c.lifetime.Err() != nil {
		go work()
		return
	}
	c.background.Go(work)
}

func (c *console) online() bool {
	return c.lifetime.Err() == nil && c.js.Conn().Status() == reprise.Connected
}
