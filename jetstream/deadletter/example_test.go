package deadletter_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
)

// These stand for what a program has at hand.
var (
	ctx   context.Context
	js    *jetstream.Client
	queue *deadletter.Queue
	m     *jetstream.Msg
	cause error
)

func ExampleOpen() {
	queue, err := deadletter.Open(ctx, js, "ORDERS", &deadletter.Config{MaxAge: 30 * 24 * time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	n, err := queue.Count(ctx, &deadletter.Filter{Consumer: "billing"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("billing gave up on", n, "orders")
}

// A worker does this by itself. A loop of your own stores the letter before the TERM.
func ExampleQueue_Put() {
	err := queue.Put(ctx, m, deadletter.Failure{Err: cause})
	if err == nil {
		err = m.Term()
	} else {
		err = m.NakWithDelay(time.Minute)
	}
	if err != nil {
		log.Print(err)
	}
}

func ExampleQueue_List() {
	for letter, err := range queue.List(ctx, &deadletter.Filter{Subject: "orders.eu.>", Since: time.Now().Add(-time.Hour)}) {
		if err != nil {
			log.Print(err)
			continue
		}
		fmt.Printf("%d: %q failed %d times: %q\n", letter.ID, letter.Subject, letter.Attempts, letter.Error)
	}
}

func ExampleQueue_Replay() {
	n, err := queue.Replay(ctx, &deadletter.Filter{ErrorContains: "503"}, &deadletter.ReplayOptions{
		Rate:     20,
		Progress: func(letter *deadletter.Letter) { fmt.Println("replayed", letter.ID) },
	})
	if err != nil {
		log.Fatalf("stopped after %d letters: %v", n, err)
	}
}
