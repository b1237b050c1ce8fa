// Record prints the state that the workers of this checkout leave on a server, for
// upgrade_test.go. A recording stands for its release, and is never made again.
//
//	go run ./tests/worker/testdata/record > tests/worker/testdata/stored-COMMIT.json
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
)

type message struct {
	Subject  string    `json:"subject"`
	Header   string    `json:"header"`
	Data     []byte    `json:"data"`
	Sequence uint64    `json:"sequence"`
	Time     time.Time `json:"time"`
}

type stream struct {
	Config    jetstream.StreamConfig     `json:"config"`
	Consumers []jetstream.ConsumerConfig `json:"consumers"`
	Messages  []message                  `json:"messages"`
}

var (
	errBusy = errors.New("status 503")
	soon    = ack.RetryAfter(10*time.Millisecond, errBusy)
	refused = ack.Permanent(errors.New("refused:\n\"naïve\""))
	silent  = slog.New(slog.DiscardHandler)
)

// scripts has the result of each attempt. Beyond its end, the message kills its worker.
var scripts = map[string][]error{
	"s.letter":       {soon, refused},
	"s.letter.large": {refused},
	"s.replay.large": {refused},
	"s.future":       {soon, soon, ack.RetryAfter(100*365*24*time.Hour, errBusy)},
	"s.past":         {soon, ack.RetryAfter(20*time.Second, errBusy)}, // Just after the recording ends.
	"s.poison":       {soon},
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	server := must(natstest.NewServer(ctx, &natstest.Config{Text: "max_payload: 1024"}))
	defer server.Close()
	js := connect(ctx, server)
	source := must(js.CreateStream(ctx, jetstream.StreamConfig{Name: "S", Subjects: []string{"s.>"}, Retention: jetstream.WorkQueuePolicy}))
	consumer := must(js.CreateConsumer(ctx, "S", jetstream.ConsumerConfig{Durable: "C", AckWait: 5 * time.Second}))
	queue := must(deadletter.Open(ctx, js, "S", nil))

	var originals []message
	publish := func(subject string, size int) {
		var header msg.Header
		header.Add("Trace-Id", subject)
		header.Add("Tag", "a")
		header.Add("Tag", "é")
		body := []byte("\x00\xff\r\n")
		for len(body) < size {
			body = append(body, byte(len(body)*7+len(originals)))
		}
		stored := must(js.Publish(ctx, subject, body, &jetstream.PublishOptions{Header: header, ID: subject}))
		originals = append(originals, recorded(must(source.GetMsg(ctx, stored.Sequence, nil))))
	}
	for _, subject := range []string{"s.letter", "s.future", "s.past"} {
		publish(subject, 16)
	}
	publish("s.letter.large", 600)
	publish("s.replay.large", 600)
	work(ctx, server, 5, 9)

	// The first death leaves no note, and the next two leave one each.
	publish("s.poison", 16)
	for range 3 {
		work(ctx, server, 2, 0)
	}
	must(queue.Replay(ctx, &deadletter.Filter{Subject: "s.replay.large"}, nil))
	if backlog := must(worker.ReadBacklog(ctx, consumer)); backlog != (worker.Backlog{Parked: 4}) {
		panic(backlog)
	}

	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "\t")
	out.SetEscapeHTML(false)
	check(out.Encode(map[string]any{"originals": originals, "streams": streams(ctx, js)}))
}

// work runs a worker until so many attempts have ended, or a message kills it.
func work(ctx context.Context, server *natstest.Server, maxAttempts int, attempts uint64) {
	js := connect(ctx, server)
	defer js.Conn().Close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	w := must(worker.New(func(_ context.Context, m *jetstream.Msg) error {
		if script, n := scripts[m.Subject()], m.Metadata().NumDelivered; n <= uint64(len(script)) {
			return script[n-1]
		}
		return errors.Join(errBusy, js.Conn().Close())
	}, worker.Config{
		Concurrency: 1, MaxAttempts: maxAttempts, ParkAfter: time.Millisecond, Logger: silent,
		DeadLetter: must(deadletter.Open(ctx, js, "S", nil)),
		Hooks: []worker.Hook{{Finished: func(context.Context, *jetstream.Msg, worker.Result) {
			if attempts--; attempts == 0 {
				stop()
			}
		}}},
	}))
	if err := w.Run(ctx, must(js.Consumer(ctx, "S", "C"))); !errors.Is(err, reprise.ErrClosed) {
		check(err)
	}
}

func streams(ctx context.Context, js *jetstream.Client) (all []stream) {
	for info, err := range js.Streams(ctx, nil) {
		check(err)
		s, handle := stream{Config: info.Config}, must(js.Stream(ctx, info.Config.Name))
		s.Config.Metadata = nil // It is the server's own.
		for c, err := range js.Consumers(ctx, s.Config.Name) {
			check(err)
			c.Config.Metadata = nil
			s.Consumers = append(s.Consumers, c.Config)
		}
		for seq := uint64(1); seq <= info.State.LastSeq; seq++ {
			if m, err := handle.GetMsg(ctx, seq, nil); !errors.Is(err, jetstream.ErrMsgNotFound) {
				s.Messages = append(s.Messages, recorded(must(m, err)))
			}
		}
		all = append(all, s)
	}
	return all
}

func recorded(m *jetstream.StoredMsg) message {
	return message{m.Subject, m.Header.String(), m.Data, m.Sequence, m.Time.UTC()}
}

func connect(ctx context.Context, server *natstest.Server) *jetstream.Client {
	return must(jetstream.New(must(reprise.Connect(ctx, server.URL(), &reprise.Config{Logger: silent})), nil))
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
