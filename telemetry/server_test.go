package telemetry

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/otel/attribute"
)

func TestServerAttributes(t *testing.T) {
	at := func(address string, port int) []attribute.KeyValue {
		return []attribute.KeyValue{attribute.String("server.address", address), attribute.Int("server.port", port)}
	}
	for url, want := range map[string][]attribute.KeyValue{
		"nats://127.0.0.1:4333":        at("127.0.0.1", 4333),
		"tls://[::1]:4222":             at("::1", 4222),
		"ws://nats.example:8080/a:1/b": at("nats.example", 8080),
		"wss://nats.example:443/nats":  at("nats.example", 443),
		"":                             nil,
	} {
		assert.Equal(t, want, serverAttributes(url), url)
	}
}

func TestServerCacheParsesOnlyANewURL(t *testing.T) {
	const first, second = "nats://127.0.0.1:4222", "nats://127.0.0.1:4333"
	var cache serverCache
	for _, url := range []string{first, first, "", second, first} {
		assert.Equal(t, serverAttributes(url), cache.attributes(url), url)
	}
	cached := cache.attributes(first)
	assert.Same(t, &cached[0], &cache.attributes(first)[0])
}
