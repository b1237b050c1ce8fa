package ack

import (
	"math"
	"math/rand/v2"
	"time"
)

// Attempt describes a try at a message that has failed.
type Attempt struct {
	// N counts the tries, this one included. It starts at 1.
	N int
	// Err is why the try failed.
	Err error
}

// Policy says how long a message waits after a failed attempt. A policy keeps no
// state, since the next attempt may fall to another process. A delay of zero or
// less asks for the message again at once.
type Policy interface {
	Delay(Attempt) time.Duration
}

// PolicyFunc makes a Policy of a function.
type PolicyFunc func(Attempt) time.Duration

// Delay calls f.
func (f PolicyFunc) Delay(a Attempt) time.Duration { return f(a) }

// Schedule is a Policy that lists the delay after each attempt. The last entry
// repeats. An empty schedule retries at once.
type Schedule []time.Duration

// Delay returns the entry for the attempt.
func (s Schedule) Delay(a Attempt) time.Duration {
	if len(s) == 0 {
		return 0
	}
	return max(s[min(max(a.N, 1), len(s))-1], 0)
}

// Exponential is a Policy whose delay after attempt n is Base × Factor^(n-1), up to Max.
type Exponential struct {
	// Base is the first delay; 0 means 1 s. Max is the longest; 0 means one
	// hour, or Base if that is longer.
	Base, Max time.Duration
	// Factor is the growth; 0 means 2, and less than 1 counts as 1. Jitter, from
	// 0 to 1, is the share of each delay that may be taken off at random, so that
	// messages that failed together do not return together; 0 means none.
	Factor, Jitter float64
}

// Delay returns the delay for the attempt. It saturates at Max for any N.
func (e Exponential) Delay(a Attempt) time.Duration {
	base, longest, factor := e.Base, e.Max, e.Factor
	if base <= 0 {
		base = time.Second
	}
	if longest <= 0 {
		longest = max(time.Hour, base)
	}
	if factor == 0 || math.IsNaN(factor) {
		factor = 2
	}

	delay := longest
	if grown := float64(base) * math.Pow(max(factor, 1), float64(max(a.N, 1)-1)); grown < float64(longest) {
		delay = time.Duration(grown)
	}
	if e.Jitter > 0 {
		if cut := float64(delay) * min(e.Jitter, 1) * rand.Float64(); cut < float64(delay) {
			delay -= time.Duration(cut)
		}
	}
	return delay
}

// DefaultPolicy returns the policy that stands in for a nil one: one second, doubling up to one hour,
// less a random jitter of up to a fifth of each delay.
func DefaultPolicy() Policy { return Exponential{Jitter: 0.2} }
