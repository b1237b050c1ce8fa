package testkit

import "go.uber.org/goleak"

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
