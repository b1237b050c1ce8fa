package testkit

import (
	"flag"

	"go.uber.org/goleak"
)

// Main is the body of a TestMain. It runs the tests, fails if they leave a goroutine behind, and exits.
func Main(m goleak.TestingM) {
	// The tests mostly wait, so more of them run at once than there are cores. The command line is parsed later, and overrides this.
	_ = flag.Set("test.parallel", "12")
	goleak.VerifyTestMain(m, ServerLeftovers()...)
}

// ServerLeftovers names the goroutines of nats-server that can outlive it, for goleak to ignore.
func ServerLeftovers() []goleak.Option {
	const server = "github.com/nats-io/nats-server/v2/server"
	return []goleak.Option{
		// A server that stops while it sets up a mirror or a source goes on waiting for the origin's answer.
		goleak.IgnoreTopFunction(server + ".(*stream).setupMirrorConsumer.func3"),
		goleak.IgnoreTopFunction(server + ".(*stream).trySetupSourceConsumer.func3"),
		// A server that stops while it creates a stream leaves the stream's store open.
		goleak.IgnoreTopFunction(server + ".(*fileStore).flushStreamStateLoop"),
		goleak.IgnoreTopFunction(server + "/ats.Register.func1"),
	}
}
