package service_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/service"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func level(_ context.Context, request *msg.Msg) (*msg.Msg, error) {
	if string(request.Data) != "bolts" {
		return nil, &service.Error{Code: 404, Description: "no such part"}
	}
	return &msg.Msg{Data: []byte("17")}, nil
}

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	server, err := natstest.NewServer(ctx, &natstest.Config{NoJetStream: true})
	check(err)
	defer server.Close()
	nc, err := reprise.Connect(ctx, server.URL(), nil)
	check(err)
	defer nc.Close()

	stock, err := service.New(service.Config{Name: "stock", Version: "1.0.0"},
		service.Endpoint{Name: "level", Subject: "stock.level", Handler: level})
	check(err)
	stopped := make(chan error)
	go func() { stopped <- stock.Run(ctx, nc) }()
	check(stock.WaitReady(ctx))

	for _, part := range []string{"bolts", "unicorns"} {
		reply, err := service.CheckReply(nc.Request(ctx, "stock.level", []byte(part)))
		if refusal, is := errors.AsType[*service.Error](err); is {
			fmt.Println(part, refusal.Code, refusal.Description)
			continue
		}
		check(err)
		fmt.Println(part, string(reply.Data))
	}

	stop()
	check(<-stopped)
	counts := stock.Stats().Endpoints[0]
	fmt.Println(counts.NumRequests, "requests,", counts.NumErrors, "error")
	// Output:
	// bolts 17
	// unicorns 404 no such part
	// 2 requests, 1 error
}

// A handler is a plain function, so a test can call it without a server.
func ExampleJSON() {
	type order struct{ Price, Count int }
	type quote struct{ Total int }
	handler := service.JSON(func(_ context.Context, _ *msg.Msg, o order) (quote, error) {
		return quote{Total: o.Price * o.Count}, nil
	})

	reply, err := handler(context.Background(), &msg.Msg{Data: []byte(`{"Price": 3, "Count": 4}`)})
	check(err)
	fmt.Println(string(reply.Data))
	// Output: {"Total":12}
}
