package jetstream

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/receive"
)

// infoServer answers the requests for a consumer's info, and says that nobody listens to pulls.
// It lives in memory, so that a test can skip the time.
type infoServer struct {
	info atomic.Pointer[string]
	lag  atomic.Int64 // The time.Duration for which an info is held back.

	unsubscribed atomic.Int64
}

const (
	notFound = `{"error":{"code":404,"err_code":10014}}`
	// memberLag is how long a member of a consumer's group holds back its denial.
	memberLag = 500 * time.Millisecond
	// These are documented: how long Fetch waits for a consumer, and how old its config may grow.
	patience, refreshEvery = 15 * time.Second, 30 * time.Second
)

func (s *infoServer) DialContext(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	go s.serve(server)
	return client, nil
}

func (s *infoServer) serve(link net.Conn) {
	defer link.Close()
	fmt.Fprint(link, `INFO {"version":"2.15.3","proto":1,"headers":true,"max_payload":1024}`+"\r\n")
	sids := map[string]string{}
	sidOf := func(reply string) string { return sids[reply[:strings.LastIndexByte(reply, '.')]+".*"] }
	for lines := bufio.NewScanner(link); lines.Scan(); {
		switch words := strings.Split(lines.Text(), " "); {
		case words[0] == "PING":
			fmt.Fprint(link, "PONG\r\n")
		case words[0] == "UNSUB":
			s.unsubscribed.Add(1)
		case words[0] == "SUB":
			sids[words[1]] = words[2]
		case words[0] == "PUB" && strings.Contains(words[1], ".INFO."):
			info, sid := *s.info.Load(), sidOf(words[2])
			time.AfterFunc(time.Duration(s.lag.Load()), func() {
				fmt.Fprintf(link, "MSG %s %s %d\r\n%s\r\n", words[2], sid, len(info), info)
			})
		case words[0] == "PUB":
			fmt.Fprintf(link, "HMSG %s %s 16 16\r\nNATS/1.0 503\r\n\r\n\r\n", words[2], sidOf(words[2]))
		}
	}
}

func (s *infoServer) configure(fields string) {
	s.info.Store(new(`{"stream_name":"S","name":"C","config":{` + fields + `}}`))
}

func (s *infoServer) deny(lag time.Duration) {
	s.lag.Store(int64(lag))
	s.info.Store(new(notFound))
}

func openOnInfoServer(t *testing.T, fields string) (*infoServer, *Consumer) {
	t.Helper()
	server := new(infoServer)
	server.configure(fields)
	nc, err := reprise.Connect(t.Context(), "127.0.0.1", &reprise.Config{Dialer: server, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, nc.Close()) })
	js, err := New(nc, nil)
	require.NoError(t, err)
	c, err := js.Consumer(t.Context(), "S", "C")
	require.NoError(t, err)
	return server, c
}

func TestFetchFailsWhenAConsumerStaysWithoutALeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, c := openOnInfoServer(t, "")
		for began := time.Now(); ; {
			_, err := c.Fetch(t.Context(), 1, &FetchOptions{MaxWait: time.Second})
			if time.Since(began) >= patience {
				require.ErrorIs(t, err, ErrNoLeader)
				return
			}
			require.NoError(t, err)
		}
	})
}

// waysToNotice each go on until they fail or ctx ends.
var waysToNotice = map[string]func(context.Context, *Consumer) error{
	"Consume": func(ctx context.Context, c *Consumer) error { return c.Consume(ctx, func(*Msg) {}, nil) },
	"Fetch": func(ctx context.Context, c *Consumer) (err error) {
		for err == nil {
			_, err = c.Fetch(ctx, 1, &FetchOptions{MaxWait: 200 * time.Millisecond})
		}
		return err
	},
	"WaitIdle": func(ctx context.Context, c *Consumer) error { return c.WaitIdle(ctx) },
	"AckConfirmed": func(ctx context.Context, c *Consumer) error {
		return asMsg(receive.Wrap(c.source.Acker(), "s", "$JS.ACK.S.C.1.1.1.1.0", "", nil)).AckConfirmed(ctx)
	},
}

func TestLateDenialsAreDoubtedUntilAnElectionIsOver(t *testing.T) {
	const slowestElection = 9 * time.Second
	for name, notice := range waysToNotice {
		timeToGone := func(lag time.Duration) (took time.Duration) {
			synctest.Test(t, func(t *testing.T) {
				server, c := openOnInfoServer(t, "")
				server.deny(lag)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				began := time.Now()
				assert.ErrorIs(t, notice(ctx, c), ErrConsumerNotFound, name)
				took = time.Since(began)
			})
			return took
		}
		assert.Less(t, timeToGone(0), time.Second, name)
		assert.Greater(t, timeToGone(memberLag), slowestElection, name)
	}
}

func TestIdlePushReceiverFollowsItsConsumerWithoutHeartbeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, c := openOnInfoServer(t, `"deliver_subject":"d"`)
		r, err := c.Subscribe(nil)
		require.NoError(t, err)
		defer r.Close()

		server.configure(`"deliver_subject":"d","max_deliver":7`)
		time.Sleep(refreshEvery + time.Second)
		assert.Equal(t, 7, c.CachedInfo().Config.MaxDeliver)

		server.deny(0)
		ctx, cancel := context.WithTimeout(t.Context(), refreshEvery)
		defer cancel()
		_, err = r.Next(ctx)
		assert.ErrorIs(t, err, ErrConsumerNotFound)
	})
}

func TestIdleFetchInboxIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, c := openOnInfoServer(t, "")
		_, err := c.Fetch(t.Context(), 1, nil)
		require.NoError(t, err)
		assert.Zero(t, server.unsubscribed.Load())
		time.Sleep(time.Minute + time.Second)
		assert.EqualValues(t, 1, server.unsubscribed.Load())
	})
}

func TestOpeningAConsumerOutlastsTheDenialsOfAStartingServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, c := openOnInfoServer(t, "")
		server.deny(memberLag)
		_, err := c.Client().Consumer(t.Context(), "S", "C")
		assert.ErrorIs(t, err, ErrConsumerNotFound, "denials that last")

		time.AfterFunc(2*time.Second, func() { server.configure("") })
		_, err = c.Client().Consumer(t.Context(), "S", "C")
		assert.NoError(t, err)
		time.Sleep(memberLag)
	})
}
