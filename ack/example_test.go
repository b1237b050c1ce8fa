package ack_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/ack"
)

func ExampleExponential() {
	policy := ack.Exponential{Base: 30 * time.Second, Factor: 3, Max: 4 * time.Minute}
	for n := 1; n <= 3; n++ {
		fmt.Println(policy.Delay(ack.Attempt{N: n}))
	}
	// Output:
	// 30s
	// 1m30s
	// 4m0s
}

// A handler's error can overrule the policy.
func ExampleDecide() {
	failure := errors.New("the warehouse refuses")
	for _, result := range []error{nil, failure, ack.RetryAfter(time.Hour, failure), ack.Permanent(failure)} {
		fmt.Println(ack.Decide(ack.Schedule{time.Second}, ack.Attempt{N: 1, Err: result}))
	}
	// Output:
	// +ACK 0s
	// -NAK 1s
	// -NAK 1h0m0s
	// +TERM 0s
}
