package natstest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/reprise-go/reprise/natstest"
)

// In a test, natstest.Start(t, nil) does the same and closes the server itself.
func ExampleNewServer() {
	ctx := context.Background()
	srv, err := natstest.NewServer(ctx, &natstest.Config{Text: "jetstream { domain: hub }"})
	if err != nil {
		log.Print(err)
		return
	}
	defer srv.Close()

	// Clients connect to srv.URL(), which stays the same across a restart.
	if err := srv.Restart(ctx); err != nil {
		log.Print(err)
		return
	}
	stats, err := srv.Stats(ctx)
	fmt.Println(stats.Clients, stats.SlowConsumers, err)
	// Output: 0 0 <nil>
}
