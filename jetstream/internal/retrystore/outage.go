package retrystore

import (
	"sync"
	"time"

	"github.com/reprise-go/reprise/jetstream"
)

// outageRest is how long writes fail at once after the stream has not answered one.
const outageRest = time.Second

// outage keeps a retry stream that does not answer from holding up the messages behind
// those that fail. One write at a time finds out whether it is back.
type outage struct {
	mu      sync.Mutex
	err     error // nil while the stream answers.
	until   time.Time
	probing bool
}

// guard calls write, or returns the error of the last one that was not answered.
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
		o.err, o.until = err, time.Now().Add(outageRest)
	} else {
		o.err = nil
	}
	return err
}
