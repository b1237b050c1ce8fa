package kv_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/kv"
	"github.com/reprise-go/reprise/natstest"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// connect stands in for a program's connection to its own server.
func connect(ctx context.Context) (js *jetstream.Client, stop func()) {
	server, err := natstest.NewServer(ctx, nil)
	check(err)
	nc, err := reprise.Connect(ctx, server.URL(), nil)
	check(err)
	js, err = jetstream.New(nc, nil)
	check(err)
	return js, func() { check(errors.Join(nc.Close(), server.Close())) }
}

func Example() {
	ctx := context.Background()
	js, stop := connect(ctx)
	defer stop()

	settings, err := kv.Create(ctx, js, "settings", nil)
	check(err)
	_, err = settings.Put(ctx, "ui.theme", []byte("dark"))
	check(err)

	entry, err := settings.Get(ctx, "ui.theme")
	check(err)
	fmt.Printf("%s is %s at revision %d\n", entry.Key, entry.Value, entry.Revision)

	check(settings.Delete(ctx, "ui.theme", nil))
	_, err = settings.Get(ctx, "ui.theme")
	fmt.Println("gone:", errors.Is(err, kv.ErrKeyNotFound))
	// Output:
	// ui.theme is dark at revision 1
	// gone: true
}

// Of two writers that have read the same revision, only the first succeeds.
func ExampleBucket_Update() {
	ctx := context.Background()
	js, stop := connect(ctx)
	defer stop()
	seats, err := kv.Create(ctx, js, "seats", nil)
	check(err)

	revision, err := seats.Create(ctx, "12A", []byte("free"), nil)
	check(err)
	for _, order := range []string{"order 17", "order 18"} {
		_, err := seats.Update(ctx, "12A", []byte(order), revision)
		fmt.Println(order, "is too late:", errors.Is(err, kv.ErrWrongRevision))
	}
	// Output:
	// order 17 is too late: false
	// order 18 is too late: true
}

func ExampleBucket_History() {
	ctx := context.Background()
	js, stop := connect(ctx)
	defer stop()
	orders, err := kv.Create(ctx, js, "orders", &kv.Config{History: 2})
	check(err)

	for _, state := range []string{"new", "paid", "shipped"} {
		_, err := orders.Put(ctx, "17", []byte(state))
		check(err)
	}
	history, err := orders.History(ctx, "17")
	check(err)
	for _, entry := range history {
		fmt.Println(entry.Revision, string(entry.Value))
	}
	// Output:
	// 2 paid
	// 3 shipped
}

func ExampleBucket_Watch() {
	ctx := context.Background()
	js, stop := connect(ctx)
	defer stop()
	settings, err := kv.Create(ctx, js, "settings", nil)
	check(err)
	_, err = settings.Put(ctx, "ui.theme", []byte("dark"))
	check(err)

	w, err := settings.Watch(ctx, &kv.WatchOptions{Keys: []string{"ui.>"}})
	check(err)
	defer w.Close()
	for entry, err := range w.Initial(ctx) {
		check(err)
		fmt.Println("initial:", entry.Operation, entry.Key)
	}

	check(settings.Delete(ctx, "ui.theme", nil))
	for entry, err := range w.Updates(ctx) {
		check(err)
		fmt.Println("update:", entry.Operation, entry.Key)
		break
	}
	// Output:
	// initial: PUT ui.theme
	// update: DEL ui.theme
}
