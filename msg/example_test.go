package msg_test

import (
	"fmt"

	"github.com/reprise-go/reprise/msg"
)

func ExampleHeader() {
	m := msg.Msg{Subject: "orders.new"}
	m.Header.Set("Region", "eu")
	m.Header.Add("Tag", "gift")
	m.Header.Add("Tag", "express")

	fmt.Printf("%q %q %q\n", m.Header.Get("Region"), m.Header.Get("region"), m.Header.Values("Tag"))
	// Output: "eu" "" ["gift" "express"]
}
