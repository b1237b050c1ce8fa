package jetstream_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// quiet is how long a pull or a read stays open that must get no message. It outlasts a period of the NAK pacer.
const quiet = 200 * time.Millisecond

var unpaced = &reprise.Config{NakPacing: -1}

// flow is the stream "S" and its consumer "C", reached through a proxy that records the client's frames.
type flow struct {
	*streamEnv
	proxy *testkit.Proxy
	c     *jetstream.Consumer

	mu     sync.Mutex
	errors []error
}

// startFlow stores n messages on "s.a" for a consumer with that config. conn may be nil.
func startFlow(t *testing.T, conn *reprise.Config, cfg jetstream.ConsumerConfig, n int) *flow {
	t.Helper()
	return flowOn(t, natstest.Start(t, nil), conn, cfg, n)
}

func flowOn(t *testing.T, server *natstest.Server, conn *reprise.Config, cfg jetstream.ConsumerConfig, n int) *flow {
	t.Helper()
	f := &flow{proxy: testkit.NewProxy(t, server.URL())}
	var recording reprise.Config
	if conn != nil {
		recording = *conn
	}
	recording.OnEvent = func(e reprise.Event) {
		if e.Kind == reprise.EventError || e.Kind == reprise.EventSlowConsumer {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.errors = append(f.errors, e.Err)
		}
	}
	f.streamEnv = connectTo(t, f.proxy.URL(), &recording, nil)
	f.Server = server
	f.CreateStream(jetstream.StreamConfig{})
	f.c = f.CreateConsumer(cfg)
	f.fill(n)
	return f
}

// fill is storeN on "s.a" without a round trip for each message.
func (f *streamEnv) fill(n int) {
	f.T.Helper()
	f.Publish("s.a", numbered(n)...)
}

// other opens the consumer on a connection of its own, past the proxy.
func (f *flow) other() *jetstream.Consumer {
	f.T.Helper()
	return connectTo(f.T, f.Server.URL(), nil, nil).OpenConsumer()
}

// reported counts the error events that match target.
func (f *flow) reported(target error) (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, err := range f.errors {
		if errors.Is(err, target) {
			n++
		}
	}
	return n
}

// acks returns the bodies of the acks that are sent or held.
func (f *flow) acks() []string {
	f.T.Helper()
	require.NoError(f.T, f.Conn.Flush(f.T.Context()))
	return f.proxy.AckBodies()
}

type pullRequest struct {
	Batch    int
	Expires  time.Duration
	MaxBytes int `json:"max_bytes"`
}

func (f *flow) pulls() (all []pullRequest) {
	f.T.Helper()
	for _, frame := range f.proxy.Frames() {
		if strings.Contains(frame.Subject, ".MSG.NEXT.") {
			var p pullRequest
			require.NoError(f.T, json.Unmarshal([]byte(frame.Data), &p))
			all = append(all, p)
		}
	}
	return all
}

func (f *flow) count(op string) (n int) {
	for _, frame := range f.proxy.Frames() {
		if frame.Op == op {
			n++
		}
	}
	return n
}

func fetchOne(t *testing.T, c *jetstream.Consumer) *jetstream.Msg {
	t.Helper()
	return testkit.Fetch(t, c, 1)[0]
}

func expectNoDelivery(t *testing.T, c *jetstream.Consumer) {
	t.Helper()
	msgs, err := c.Fetch(t.Context(), 1, &jetstream.FetchOptions{MaxWait: quiet})
	require.NoError(t, err)
	require.Empty(t, payloads(msgs))
}

func payloads(msgs []*jetstream.Msg) (all []string) {
	for _, m := range msgs {
		all = append(all, string(m.Data()))
	}
	return all
}

// numbered returns the bodies "1" to n.
func numbered(n int) (all []string) {
	for i := range n {
		all = append(all, strconv.Itoa(i+1))
	}
	return all
}

// awaitState waits until the server's info on the consumer meets a condition.
func awaitState(t *testing.T, c *jetstream.Consumer, met func(*jetstream.ConsumerInfo) bool) {
	t.Helper()
	testkit.Await(t, "the consumer's state", func() bool {
		info, err := c.Info(t.Context())
		return err == nil && met(info)
	})
}

func awaitPulls(t *testing.T, c *jetstream.Consumer, n int) {
	t.Helper()
	awaitState(t, c, func(info *jetstream.ConsumerInfo) bool { return info.NumWaiting == n })
}

func awaitAllAcked(t *testing.T, c *jetstream.Consumer) {
	t.Helper()
	awaitState(t, c, func(info *jetstream.ConsumerInfo) bool { return info.NumPending == 0 && info.NumAckPending == 0 })
}

// bounded returns a context that ends when the test's patience does.
func bounded(t *testing.T) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx, cancel
}

// meanwhile runs fn in a goroutine, and returns a function that waits for its result.
func meanwhile(t *testing.T, fn func() error) func() error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	return func() error {
		t.Helper()
		return testkit.Receive(t, result)
	}
}

// receiverOf opens a receiver, pull or push as the consumer has it, until the test ends.
func receiverOf(t *testing.T, c *jetstream.Consumer, o *jetstream.PullOptions) *jetstream.Receiver {
	t.Helper()
	r, err := c.Receiver(o)
	if errors.Is(err, jetstream.ErrPushConsumer) {
		r, err = c.Subscribe(nil)
	}
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

func nextMsg(t *testing.T, r *jetstream.Receiver) *jetstream.Msg {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	m, err := r.Next(ctx)
	require.NoError(t, err)
	return m
}

func expectNoNext(t *testing.T, r *jetstream.Receiver) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), quiet)
	defer cancel()
	require.ErrorIs(t, errOf(r.Next(ctx)), context.DeadlineExceeded)
}

// flowVectors holds what nats.zig sends.
type flowVectors struct {
	Acks []struct {
		ID                       string
		Calls, Results, Payloads []string
		IsAcked                  bool `json:"is_acked"`
	}
	Delays []struct {
		Millis  string `json:"delay_ms"`
		Payload string `json:"payload_release_fast"`
	} `json:"nak_with_delay"`
	Publishes []struct {
		ID    string
		Input struct {
			Subject, Data  string
			MsgID          string        `json:"msg_id"`
			TTL            time.Duration `json:"msg_ttl"`
			Stream         string        `json:"expected_stream"`
			LastID         string        `json:"expected_last_msg_id"`
			LastSeq        *uint64       `json:"expected_last_seq"`
			LastSubjectSeq *uint64       `json:"expected_last_subject_seq"`
			LastSubject    string        `json:"expected_last_subject_seq_subject"`
		}
		Sent []struct{ Subject, Headers, Payload string }
	}
}

func readFlowVectors(t *testing.T) (v flowVectors) {
	t.Helper()
	data, err := os.ReadFile("testdata/zig_flow.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &v))
	return v
}
