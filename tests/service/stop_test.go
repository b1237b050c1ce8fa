package service_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/service"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// awaitUnlisted waits until the server has seen the service stop listening.
func awaitUnlisted(t *testing.T, caller *reprise.Conn) {
	t.Helper()
	testkit.Await(t, "the end of the subscriptions", func() bool {
		// A ping that crosses the end of its subscription gets no answer at all.
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := caller.Request(ctx, "$SRV.PING", nil)
		return errors.Is(err, reprise.ErrNoResponders)
	})
}

func TestAStopFinishesWhatHasArrived(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ drain, fromHandler bool }{
		"context": {}, "drain": {drain: true}, "context from a handler": {fromHandler: true}, "drain from a handler": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			slow, inside := newGate(t), make(chan func())
			in, caller := serveOne(t, service.Config{}, service.Endpoint{
				Name: "level", Concurrency: 2,
				Handler: func(ctx context.Context, request *msg.Msg) (*msg.Msg, error) {
					if c.fromHandler && string(request.Data) == "1" {
						(<-inside)()
					}
					return slow.handle(ctx, request)
				},
			})
			replies := send(t, caller, "level", "1", "2", "3", "4", "5")

			stopped := make(chan error, 1)
			stop := func() {
				if c.drain {
					stopped <- in.nc.Drain(context.Background())
					return
				}
				in.stop()
				stopped <- nil
			}
			if c.fromHandler {
				inside <- stop
			} else {
				go stop()
			}
			awaitUnlisted(t, caller)
			assert.ErrorIs(t, in.Health(), service.ErrNotRunning)
			assert.NoError(t, testkit.Receive(t, slow.entered).Err(), "handlers keep their context")
			assert.Zero(t, replies.Stats().Arrived)

			slow.open()
			require.NoError(t, in.result())
			require.NoError(t, testkit.Receive(t, stopped))
			assert.ElementsMatch(t, []string{"1", "2", "3", "4", "5"}, next(t, replies, 5))
			if c.drain {
				testkit.Receive(t, in.nc.Done())
			} else {
				assert.Equal(t, reprise.Connected, in.nc.Status())
				_, err := caller.Request(patient(t), "level", nil)
				assert.ErrorIs(t, err, reprise.ErrNoResponders)
			}
		})
	}
}

func TestAStopTakesRequestsThatAreOnTheirWay(t *testing.T) {
	t.Parallel()
	url := startServer(t, "").URL()
	proxy := testkit.NewProxy(t, url)
	in, caller := serve(t, proxy.URL(), service.Config{}, service.Endpoint{Name: "level", Handler: echo, Concurrency: 1}), connect(t, url)
	proxy.Stall()
	replies := send(t, caller, "level", "1", "2")
	in.stop()
	proxy.Resume()
	require.NoError(t, in.result())

	require.NoError(t, caller.Flush(patient(t)))
	assert.EqualValues(t, 2, replies.Stats().Arrived, "the server has the replies when Run returns")
}

func TestWhenTheGraceHasPassedEveryCallerIsTold(t *testing.T) {
	t.Parallel()
	for name, stuck := range map[string]bool{"the handler returns": false, "the handler is stuck": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			slow := newGate(t)
			in, caller := serveOne(t, service.Config{Grace: -1}, service.Endpoint{Name: "level", Handler: slow.handle, Concurrency: 1})
			replies := send(t, caller, "level", "1", "2", "3")
			handling := testkit.Receive(t, slow.entered)
			if !stuck {
				context.AfterFunc(handling, slow.open)
			}
			in.stop()

			assert.ElementsMatch(t, []string{
				"service: error 504: the service stopped before the handler had finished",
				"service: error 503: the service is stopping", "service: error 503: the service is stopping",
			}, next(t, replies, 3))
			assert.ErrorIs(t, context.Cause(handling), service.ErrStopped)
			if stuck {
				assert.ErrorIs(t, in.result(), service.ErrHandlersStuck)
				assert.NoError(t, in.nc.Drain(patient(t)), "the handler does not hold up the connection")
			} else {
				assert.NoError(t, in.result())
			}
			assert.Empty(t, slow.entered)
			assert.Contains(t, in.log.String(), "requests=2")
		})
	}
}

func TestAClosedConnectionEndsRunAndItsHandlers(t *testing.T) {
	t.Parallel()
	slow := newGate(t)
	in, caller := serveOne(t, service.Config{}, service.Endpoint{Name: "level", Handler: slow.handle, Concurrency: 1})
	send(t, caller, "level", "1")
	handling := testkit.Receive(t, slow.entered)
	require.NoError(t, in.nc.Close())
	testkit.Receive(t, handling.Done())
	slow.open()
	assert.ErrorIs(t, in.result(), reprise.ErrClosed)
	assert.ErrorIs(t, launch(t, in.nc, service.Config{}).result(), reprise.ErrClosed)
}

func TestAStopWithoutALink(t *testing.T) {
	t.Parallel()
	for name, unsent := range map[string]bool{"idle": false, "with a reply to send": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, slow := startServer(t, "").URL(), newGate(t)
			proxy := testkit.NewProxy(t, url)
			in := serve(t, proxy.URL(), service.Config{}, service.Endpoint{Name: "level", Handler: slow.handle})
			if unsent {
				send(t, connect(t, url), "level", "1")
				testkit.Receive(t, slow.entered)
			}
			proxy.Refuse()
			proxy.Cut()
			testkit.Await(t, "the outage", func() bool { return in.Health() != nil })
			in.stop()
			slow.open()
			if unsent {
				assert.ErrorContains(t, in.result(), "has not confirmed the last replies")
			} else {
				assert.NoError(t, in.result())
			}
		})
	}
}

func TestADeployLosesNoRequest(t *testing.T) {
	t.Parallel()
	url := startServer(t, "").URL()
	start := func() *instance {
		return serve(t, url, service.Config{}, service.Endpoint{Name: "level", Handler: echo})
	}
	replicas, caller := []*instance{start(), start()}, connect(t, url)

	var (
		callers sync.WaitGroup
		sent    atomic.Uint64
		handled uint64
	)
	load, endLoad := context.WithCancel(t.Context())
	defer callers.Wait()
	defer endLoad()
	for range 16 {
		callers.Go(func() {
			for load.Err() == nil {
				request := strconv.FormatUint(sent.Add(1), 10)
				assert.Equal(t, request, call(t, caller, "level", request))
			}
		})
	}
	for i := range 10 {
		old := replicas[i]
		testkit.Await(t, "a share of the load", func() bool { return old.counts().NumRequests >= 50 })
		replicas = append(replicas, start())
		if i%2 == 0 {
			old.stop()
		} else {
			require.NoError(t, old.nc.Drain(patient(t)))
		}
		require.NoError(t, old.result())
	}
	endLoad()
	callers.Wait()
	for _, in := range replicas {
		handled += in.counts().NumRequests
	}
	assert.Equal(t, sent.Load(), handled)
}

func TestADrainThatMeetsTheStartIsAStop(t *testing.T) {
	t.Parallel()
	url := startServer(t, "").URL()
	level := service.Endpoint{Name: "level", Handler: echo}
	for range 20 {
		nc := connect(t, url)
		during := launch(t, nc, service.Config{}, level)
		require.NoError(t, nc.Drain(patient(t)))
		require.NoError(t, during.result())
		require.NoError(t, launch(t, nc, service.Config{}, level).result())
	}

	closed := connect(t, url)
	require.NoError(t, closed.Close())
	assert.ErrorIs(t, launch(t, closed, service.Config{}, level).result(), reprise.ErrClosed)
}
