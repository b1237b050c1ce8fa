package jstest_test

import (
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
