package clock

import "time"

// Alarm calls a function no later than the earliest instant asked for. Asking
// for a later instant costs nothing, so the function may be called early and
// must look at the time itself. The owner's lock guards an Alarm.
type Alarm struct {
	clock Clock
	ring  func()
	timer *time.Timer
	at    Instant
}

// NewAlarm returns an alarm that is not set. The function ring runs on its own
// goroutine; it takes the owner's lock and calls Clear before anything else.
func NewAlarm(c Clock, ring func()) Alarm { return Alarm{clock: c, ring: ring, at: Never} }

// Set makes the alarm ring at the given instant, unless it rings sooner anyway.
func (a *Alarm) Set(at Instant) {
	if at >= a.at {
		return
	}
	a.at = at
	if wait := at.Sub(a.clock.Now()); a.timer == nil {
		a.timer = time.AfterFunc(wait, a.ring)
	} else {
		a.timer.Reset(wait)
	}
}

// Clear unsets the alarm.
func (a *Alarm) Clear() {
	if a.at != Never {
		a.at = Never
		a.timer.Stop()
	}
}

// IsSet reports whether the alarm is going to ring.
func (a *Alarm) IsSet() bool { return a.at != Never }
