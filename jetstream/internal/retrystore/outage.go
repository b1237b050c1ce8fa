package retrystore

import (
	"sync"
	"time"

	"github.com/reprise-go/reprise/jetstream"
)

// outageBackoff is how long requests fail at once after one has failed with a transient error.
const outageBackoff = time.Second

// outage is a circuit breaker for the retry stream. While the stream does not answer, requests fail
// at once, so that failed messages do not hold up those behind them. One request at a time is let
// through to see whether the stream is back.
type outage struct {
	mu      sync.Mutex
	err     error // nil while the stream answers.
	until   time.Time
	probing bool
}

// guard calls write. During an outage it returns the last transient error instead.
func (o *outage) guard(write func() error) error {
	o.mu.Lock()
	known := o.err
	probes := known != nil && !o.probing && time.Now().After(o.until)
	o.probing = o.probing || probes
	o.mu.Unlock()
	if known != nil && !probes {
		return known
	}

	err := write()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.probing = o.probing && !probes
	if jetstream.IsTransient(err) {
		o.err, o.until = err, time.Now().Add(outageBackoff)
	} else {
		o.err = nil
	}
	return err
}
