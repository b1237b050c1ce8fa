// Command reprise inspects and manages the retries and the dead letters of JetStream consumers. Run
// "reprise demo" to see the library at work, and "reprise help" for the rest.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/reprise-go/reprise/cmd/reprise/internal/cli"
)

func main() {
	// A closed pipe or terminal must not kill a command before it has cleaned up.
	signal.Ignore(syscall.SIGPIPE)
	interrupts := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // As it is under nohup.
		interrupts = append(interrupts, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), interrupts...)
	// The first signal stops the command gracefully, and a second ends it at once.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Run(ctx, os.Args[1:], cli.ProcessEnv()))
}
