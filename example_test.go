package reprise_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// startServer stands in for the server that a program would connect to.
func startServer(config string) *natstest.Server {
	server, err := natstest.NewServer(context.Background(), &natstest.Config{Text: config, NoJetStream: true})
	check(err)
	return server
}

func connect() (nc *reprise.Conn, stop func()) {
	server := startServer("")
	nc, err := reprise.Connect(context.Background(), server.URL(), nil)
	check(err)
	return nc, func() { check(errors.Join(nc.Close(), server.Close())) }
}

func Example() {
	server := startServer("")
	defer server.Close()
	ctx := context.Background()

	nc, err := reprise.Connect(ctx, server.URL(), nil)
	check(err)
	defer nc.Close()

	sub, err := nc.Subscribe("orders.*", nil)
	check(err)
	check(nc.Publish(ctx, "orders.new", []byte("order 17")))

	m, err := sub.Next(ctx)
	check(err)
	fmt.Printf("%s: %s\n", m.Subject, m.Data)
	// Output: orders.new: order 17
}

func ExampleAuth() {
	server := startServer("authorization { user: billing, password: secret }")
	defer server.Close()
	ctx := context.Background()

	_, err := reprise.Connect(ctx, server.URL(), nil)
	fmt.Println("refused:", errors.Is(err, reprise.ErrAuthorization))

	nc, err := reprise.Connect(ctx, server.URL(), &reprise.Config{
		Auth: reprise.Auth{User: "billing", Password: "secret"},
	})
	check(err)
	defer nc.Close()
	fmt.Println(nc.Status())
	// Output:
	// refused: true
	// connected
}

func ExampleTLS() {
	nc, err := reprise.Connect(context.Background(), "tls://nats.example.com", &reprise.Config{
		TLS: &reprise.TLS{CAFile: "ca.pem", CertFile: "client.pem", KeyFile: "client.key"},
	})
	check(err)
	defer nc.Close()
}

func ExampleEvent() {
	server := startServer("")
	defer server.Close()
	ctx := context.Background()

	nc, err := reprise.Connect(ctx, server.URL(), &reprise.Config{
		OnEvent: func(e reprise.Event) { fmt.Println(e.Kind) },
	})
	check(err)
	check(nc.Reconnect(ctx))
	check(nc.Close())
	// Output:
	// connected
	// disconnected
	// reconnected
	// closed
}

func ExampleSubscription_Messages() {
	nc, stop := connect()
	defer stop()
	ctx := context.Background()

	sub, err := nc.Subscribe("jobs", &reprise.SubscribeOptions{Queue: "workers", UnsubscribeAfter: 2})
	check(err)
	for _, tenant := range []string{"north", "south"} {
		job := &msg.Msg{Subject: "jobs", Data: []byte("invoice")}
		job.Header.Set("Tenant", tenant)
		check(nc.PublishMsg(ctx, job))
	}

	for m, err := range sub.Messages(ctx) {
		check(err)
		fmt.Printf("%s for %s\n", m.Data, m.Header.Get("Tenant"))
	}
	// Output:
	// invoice for north
	// invoice for south
}

func ExampleConn_Request() {
	nc, stop := connect()
	defer stop()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	service, err := nc.Subscribe("shout", &reprise.SubscribeOptions{UnsubscribeAfter: 1})
	check(err)
	go func() {
		_ = service.Consume(ctx, func(m *msg.Msg) { check(nc.Respond(ctx, m, bytes.ToUpper(m.Data))) })
	}()

	reply, err := nc.Request(ctx, "shout", []byte("hello"))
	check(err)
	fmt.Printf("%s\n", reply.Data)

	_, err = nc.Request(ctx, "whisper", nil)
	fmt.Println(err)
	// Output:
	// HELLO
	// reprise: no responders on "whisper"
}

func ExampleConn_RequestMany() {
	nc, stop := connect()
	defer stop()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	for _, name := range []string{"north", "south"} {
		service, err := nc.Subscribe("who", &reprise.SubscribeOptions{UnsubscribeAfter: 1})
		check(err)
		go func() {
			_ = service.Consume(ctx, func(m *msg.Msg) { check(nc.Respond(ctx, m, []byte(name))) })
		}()
	}

	for reply, err := range nc.RequestMany(ctx, &msg.Msg{Subject: "who"}, &reprise.RequestManyOptions{MaxReplies: 2}) {
		check(err)
		fmt.Printf("%s\n", reply.Data)
	}
	// Unordered output:
	// north
	// south
}

func ExampleConn_Drain() {
	nc, stop := connect()
	defer stop()
	ctx := context.Background()

	sub, err := nc.Subscribe("jobs", nil)
	check(err)
	go func() {
		check(sub.Consume(ctx, func(m *msg.Msg) { fmt.Printf("handled %s\n", m.Data) }))
	}()
	check(nc.Publish(ctx, "jobs", []byte("1")))
	check(nc.Publish(ctx, "jobs", []byte("2")))

	check(nc.Drain(ctx))
	fmt.Println(nc.Status())
	// Output:
	// handled 1
	// handled 2
	// closed
}
