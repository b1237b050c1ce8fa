package jstest_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/jstest"
	"github.com/reprise-go/reprise/msg"
)

func Example() {
	handler := jetstream.AutoAck(ack.Schedule{time.Second, time.Minute}, func(*jetstream.Msg) error {
		return errors.New("the warehouse is down")
	})

	m, acks := jstest.NewMsg(jstest.Delivery{Subject: "orders.new", Metadata: msg.Metadata{NumDelivered: 2}})
	handler(m)
	fmt.Println(acks.Final().Kind, acks.Final().Delay)
	// Output: -NAK 1m0s
}

func ExampleNewBatch() {
	insert := func(_ context.Context, msgs []*jetstream.Msg) []error {
		results := make([]error, len(msgs))
		for i, m := range msgs {
			if len(m.Data()) == 0 {
				results[i] = ack.Permanent(fmt.Errorf("row %d is empty", m.Metadata().StreamSeq))
			}
		}
		return results
	}

	msgs, _ := jstest.NewBatch(jstest.Delivery{Data: []byte("order 1")}, jstest.Delivery{})
	fmt.Println(insert(context.Background(), msgs))
	// Output: [<nil> row 2 is empty]
}
