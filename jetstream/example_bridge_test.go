package jetstream_test

import (
	"fmt"
	"time"

	"github.com/reprise-go/reprise/jetstream"
)

// printer stands in for the *nats.Conn of nats.go.
type printer struct{}

func (printer) Publish(_ string, data []byte) error {
	_, err := fmt.Printf("%s\n", data)
	return err
}

// On a third delivery this BackOff makes the server add 3 s, so the bridge asks for 3 s less.
func ExampleBridge() {
	bridge := orExit(jetstream.NewBridge(printer{}, &jetstream.BridgeConfig{
		NakPacing: -1, // Off, so that the NAK shows at once.
		Consumer:  jetstream.ConsumerConfig{BackOff: []time.Duration{time.Second, 2 * time.Second, 4 * time.Second}},
	}))
	defer bridge.Close()

	m := orExit(bridge.Wrap("orders.new", "$JS.ACK.ORDERS.billing.3.17.42.1767225600000000000.0", nil, []byte("order 17")))
	fmt.Println(m.NakWithDelay(10 * time.Second))
	fmt.Println(m.Ack())
	// Output:
	// -NAK {"delay": 7000000000}
	// <nil>
	// ack: the message has had its final ack
}
