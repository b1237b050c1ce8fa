package testkit

import "go.uber.org/goleak"

// ServerLeftovers names the goroutines of nats-server that can outlive it. One that stops while
// it sets up a mirror or a source goes on waiting for the origin's answer.
func ServerLeftovers() []goleak.Option {
	const stream = "github.com/nats-io/nats-server/v2/server.(*stream)."
	return []goleak.Option{
		goleak.IgnoreTopFunction(stream + "setupMirrorConsumer.func3"),
		goleak.IgnoreTopFunction(stream + "trySetupSourceConsumer.func3"),
	}
}
