package natscontext_test

import (
	"context"
	"log"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/natscontext"
)

func ExampleLoad() {
	ctx := context.Background()
	saved, err := natscontext.Load(ctx, "production")
	if err != nil {
		log.Fatal(err)
	}
	saved.Config.Name = "billing"
	nc, err := reprise.Connect(ctx, saved.URLs, saved.Config)
	if err != nil {
		log.Fatal(err)
	}
	defer nc.Close()
}
