package layout_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/console"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/kv"
	"github.com/reprise-go/reprise/jetstream/object"
	"github.com/reprise-go/reprise/jetstream/retries"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/service"
	"github.com/reprise-go/reprise/telemetry"
)

// A struct that programs can compare with == cannot gain a func, a slice or a map.
// TLS, deadletter.Filter and retries.Filter stay comparable, since programs ask whether one is empty.
func TestSettingsCanGainFieldsOfAnyType(t *testing.T) {
	t.Parallel()
	for _, settings := range []any{
		reprise.Config{},
		reprise.Auth{},
		reprise.RequestManyOptions{},
		reprise.SubscribeOptions{},
		jetstream.Config{},
		jetstream.BridgeConfig{},
		jetstream.StreamConfig{},
		jetstream.ConsumerConfig{},
		jetstream.AdvisoryFilter{},
		jetstream.FetchOptions{},
		jetstream.GetOptions{},
		jetstream.GetBatchOptions{},
		jetstream.GetLastMsgsOptions{},
		jetstream.ListOptions{},
		jetstream.OrderedOptions{},
		jetstream.PublishOptions{},
		jetstream.PullOptions{},
		jetstream.PurgeOptions{},
		jetstream.PushOptions{},
		jetstream.StreamInfoOptions{},
		kv.Config{},
		kv.CreateOptions{},
		kv.DeleteOptions{},
		kv.PurgeOptions{},
		kv.WatchOptions{},
		object.Config{},
		object.GetOptions{},
		object.PutOptions{},
		object.WatchOptions{},
		deadletter.Config{},
		deadletter.ReplayOptions{},
		worker.Config{},
		worker.Limits{},
		worker.Breaker{},
		worker.Batch{},
		worker.Route{},
		service.Config{},
		service.Endpoint{},
		service.Group{},
		natstest.Config{},
		telemetry.Config{},
		console.Config{},
		console.Access{},
		retries.Group{},
		retries.HeldKey{},
		worker.BreakerChange{},
	} {
		assert.False(t, reflect.TypeOf(settings).Comparable(), "%T", settings)
	}
}
