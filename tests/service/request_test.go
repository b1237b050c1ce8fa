package service_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/service"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestEveryFailureGetsAReplyAndTheEndpointLivesOn(t *testing.T) {
	t.Parallel()
	const maxPayload = 2048
	misbehave := func(_ context.Context, request *msg.Msg) (*msg.Msg, error) {
		switch string(request.Data) {
		case "refuse":
			return nil, &service.Error{Code: 404, Description: "no such part\r\nAdmin: yes"}
		case "fail":
			return nil, errors.New("the vault is sealed")
		case "panic":
			panic("the vault is on fire")
		case "exit":
			runtime.Goexit()
		case "large":
			return &msg.Msg{Data: make([]byte, maxPayload+1)}, nil
		case "large error":
			return nil, &service.Error{Code: 404, Data: make([]byte, maxPayload)}
		case "bad header":
			request.Header.Set("two words", "x")
		case "redirect":
			request.Subject, request.Reply = "elsewhere", "elsewhere"
		}
		return request, nil
	}
	url := startServer(t, "max_payload: 2048").URL()
	in, caller := serve(t, url, service.Config{}, service.Endpoint{Name: "level", Handler: misbehave, Concurrency: 1}), connect(t, url)

	for i, c := range []struct{ request, reply, logged string }{
		{"refuse", `404: no such part\r\nAdmin: yes`, ""},
		{"fail", "500: internal error", "the vault is sealed"},
		{"panic", "500: internal error", "request_test.go"},
		{"exit", "500: internal error", "runtime.Goexit"},
		{"large", "500: the reply is larger than the server's max_payload", "2049 bytes"},
		{"large error", "500: the reply is larger than the server's max_payload", ""},
		{"bad header", "500: the reply could not be sent", "two words"},
	} {
		assert.Equal(t, "service: error "+c.reply, call(t, caller, "level", c.request))
		assert.Contains(t, in.log.String(), c.logged)
		assert.EqualValues(t, i+1, in.counts().NumRequests, c.request)
		assert.EqualValues(t, i+1, in.counts().NumErrors, c.request)
		assert.NotContains(t, call(t, caller, "$SRV.STATS", ""), "vault")
	}
	assert.Equal(t, "redirect", call(t, caller, "level", "redirect"))
	assert.NotContains(t, in.log.String(), "no such part", "an error that the caller has is not logged")
	in.stop()
	assert.NoError(t, in.result())
}

func TestRequestsThatGetNoReply(t *testing.T) {
	t.Parallel()
	in, caller := serveOne(t, service.Config{}, service.Endpoint{
		Name: "level", Concurrency: 1,
		Handler: func(_ context.Context, request *msg.Msg) (*msg.Msg, error) {
			switch string(request.Data) {
			case "silent":
				return request, service.ErrNoReply
			case "refuse":
				return nil, &service.Error{Code: 404, Description: "no such part"}
			}
			return request, nil
		},
	})
	require.NoError(t, caller.Publish(t.Context(), "level", []byte("one way")))
	require.NoError(t, caller.Publish(t.Context(), "level", []byte("refuse")))
	assert.Equal(t, []string{"last"}, next(t, send(t, caller, "level", "silent", "last"), 1))

	assert.EqualValues(t, 1, in.nc.Stats().OutMsgs)
	assert.EqualValues(t, 4, in.counts().NumRequests)
	assert.EqualValues(t, 1, in.counts().NumErrors)
	assert.Contains(t, in.log.String(), "no such part", "nobody else hears of this error")
	assert.Equal(t, 1, strings.Count(in.log.String(), "\n"))
}

func TestConcurrencyIsBoundedForEachEndpoint(t *testing.T) {
	t.Parallel()
	url, slow := startServer(t, "").URL(), newGate(t)
	in := serve(t, url, service.Config{},
		service.Endpoint{Name: "slow", Handler: slow.handle, Concurrency: 3},
		service.Endpoint{Name: "quick", Handler: echo})
	caller := connect(t, url)

	replies := send(t, caller, "slow", "1", "2", "3", "4", "5")
	for range 3 {
		testkit.Receive(t, slow.entered)
	}
	assert.Equal(t, "meanwhile", call(t, caller, "quick", "meanwhile"))
	assert.Contains(t, call(t, caller, "$SRV.PING", ""), in.Info().ID)
	assert.Empty(t, slow.entered)

	slow.open()
	assert.ElementsMatch(t, []string{"1", "2", "3", "4", "5"}, next(t, replies, 5))
}

func TestATimeoutAnswersForAHandlerThatHangs(t *testing.T) {
	t.Parallel()
	const timeout = 30 * time.Millisecond
	hung := newGate(t)
	in, caller := serveOne(t, service.Config{}, service.Endpoint{Name: "level", Handler: hung.handle, Timeout: timeout})

	began := time.Now()
	replies := send(t, caller, "level", "late")
	assert.Equal(t, []string{"service: error 504: the handler timed out"}, next(t, replies, 1))
	assert.GreaterOrEqual(t, time.Since(began), timeout)
	assert.ErrorIs(t, context.Cause(testkit.Receive(t, hung.entered)), service.ErrTimeout)

	hung.open()
	in.stop()
	require.NoError(t, in.result())
	assert.EqualValues(t, 1, in.nc.Stats().OutMsgs, "the late result is not sent")
	assert.EqualValues(t, 1, in.counts().NumRequests)
}

func TestDroppedRequestsAreReported(t *testing.T) {
	t.Parallel()
	url, slow, dropping := startServer(t, "").URL(), newGate(t), make(chan string, 1)
	nc := connectWith(t, url, reprise.Config{OnEvent: func(e reprise.Event) {
		if e.Kind == reprise.EventSlowConsumer {
			dropping <- e.Subject
		}
	}})
	in := launch(t, nc, service.Config{}, service.Endpoint{Name: "level", Handler: slow.handle, Concurrency: 1, PendingMessages: 2})
	require.NoError(t, in.WaitReady(patient(t)))
	caller := connect(t, url)

	replies := send(t, caller, "level", "1", "2", "3", "4", "5")
	settle(t, caller, nc)
	assert.Equal(t, "level", testkit.Receive(t, dropping))
	assert.EqualValues(t, 2, in.counts().NumErrors)
	assert.Contains(t, in.counts().LastError, "dropped")

	slow.open()
	assert.Equal(t, []string{"1", "2", "3"}, next(t, replies, 3))
	in.ResetStats()
	assert.Zero(t, in.counts().NumErrors)
}

func TestQueueGroupsDecideWhoAnswers(t *testing.T) {
	t.Parallel()
	url := startServer(t, "").URL()
	var instances []*instance
	for _, zone := range []string{"north", "north", "south"} {
		instances = append(instances, serve(t, url, service.Config{},
			service.Endpoint{Name: "one", Handler: echo},
			service.Endpoint{Name: "each", Group: service.Group{Prefix: "zones.*", Queue: zone}, Handler: echo},
			service.Endpoint{Name: "all", Queue: service.NoQueue, Handler: echo}))
	}
	caller := connect(t, url)
	one, eachZone, all := send(t, caller, "one", "x"), send(t, caller, "zones.any.each", "x"), send(t, caller, "all", "x")
	for _, in := range instances {
		in.stop()
		require.NoError(t, in.result())
	}
	require.NoError(t, caller.Flush(patient(t)))
	assert.Equal(t, []uint64{1, 2, 3}, []uint64{one.Stats().Arrived, eachZone.Stats().Arrived, all.Stats().Arrived})
}
