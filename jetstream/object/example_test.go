package object_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/object"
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

	files, err := object.Create(ctx, js, "files", nil)
	check(err)
	info, err := files.PutBytes(ctx, "notes/today.txt", []byte("hello"))
	check(err)
	fmt.Println(info.Size, info.Digest)

	data, err := files.GetBytes(ctx, "notes/today.txt")
	check(err)
	fmt.Println(string(data))
	// Output:
	// 5 SHA-256=LPJNul-wow4m6DsqxbninhsWHlwfp0JecwQzYpOLmCQ=
	// hello
}

func ExampleStore_Put() {
	ctx := context.Background()
	js, stop := connect(ctx)
	defer stop()
	files, err := object.Create(ctx, js, "files", nil)
	check(err)

	_, err = files.Put(ctx, "report.csv", strings.NewReader("month,total\nMay,17\n"), &object.PutOptions{
		Meta:      object.Meta{Headers: map[string][]string{"Content-Type": {"text/csv"}}},
		ChunkSize: 8,
		Progress:  func(done uint64) { fmt.Println(done, "bytes stored") },
	})
	check(err)

	r, err := files.Get(ctx, "report.csv", nil)
	check(err)
	defer r.Close()
	fmt.Println(r.Info().Headers["Content-Type"])
	_, err = io.Copy(os.Stdout, r)
	check(err)
	// Output:
	// 8 bytes stored
	// 16 bytes stored
	// 19 bytes stored
	// [text/csv]
	// month,total
	// May,17
}

func ExampleStore_AddLink() {
	ctx := context.Background()
	js, stop := connect(ctx)
	defer stop()
	releases, err := object.Create(ctx, js, "releases", nil)
	check(err)

	for _, version := range []string{"v1", "v2"} {
		_, err := releases.PutBytes(ctx, version, []byte("the build of "+version))
		check(err)
		_, err = releases.AddLink(ctx, "latest", object.Link{Name: version})
		check(err)
	}
	data, err := releases.GetBytes(ctx, "latest")
	check(err)
	fmt.Println(string(data))
	// Output: the build of v2
}

func ExampleStore_Watch() {
	ctx := context.Background()
	js, stop := connect(ctx)
	defer stop()
	files, err := object.Create(ctx, js, "files", nil)
	check(err)

	w, err := files.Watch(ctx, &object.WatchOptions{UpdatesOnly: true})
	check(err)
	defer w.Close()
	_, err = files.PutBytes(ctx, "logo.svg", []byte("<svg/>"))
	check(err)

	info, err := w.Next(ctx)
	check(err)
	fmt.Println(info.Name, info.Size, info.Deleted)
	// Output: logo.svg 6 false
}
