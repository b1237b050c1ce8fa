package retrystore

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

// When parked retries fill the storage themselves, none can be copied to the due subject
// until another is done. A rescue breaks that deadlock: it hands a worker one schedule as if
// it were a delivery, and removes it on the ack. No server leases it, so two workers can
// rescue the same retry, which then runs twice.

// longestRescue is how long a rescue that is never settled keeps its schedule from others.
const longestRescue = 10 * time.Minute

// rescues are those of one sweeper, by sequence.
type rescues map[uint64]*rescue

// rescue stands in for the server's consumer. It is a jetstream.AckPublisher.
type rescue struct {
	store      *Store
	schedule   schedule
	deliveries int
	// naked says that the last delivery has been NAKed, of which the stored schedule knows nothing.
	naked atomic.Bool
	// notBefore is when the schedule may run again. It is nil once the schedule is removed.
	notBefore atomic.Pointer[time.Time]
}

// spare takes those out of the found schedules that are in a worker's hands, or wait for the delay of a NAK.
func (rs rescues) spare(found map[uint64]schedule) {
	for sequence, r := range rs {
		if notBefore := r.notBefore.Load(); notBefore == nil || time.Now().Before(*notBefore) {
			delete(found, sequence)
		}
	}
}

func (rs rescues) unrecorded() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(rs)), func(r *rescue) bool { return r.naked.Load() })
}

// record stores the delays and the attempts of the rescues that have failed, as soon as there is room.
func (rs rescues) record(ctx context.Context) {
	for sequence, r := range rs {
		if !r.naked.Load() {
			continue
		}
		stored, s := *r.schedule.StoredMsg, r.schedule
		if record, err := envelope.Decode(envelope.Retry, stored.Data); err == nil {
			record.Attempts += r.deliveries
			stored.Data = envelope.Reencode(envelope.Retry, record)
		}
		s.StoredMsg, s.due = &stored, r.store.clock.At(*r.notBefore.Load())
		if r.store.rearm(ctx, s) != nil {
			return
		}
		delete(rs, sequence)
	}
}

// Rescue returns one of the schedules that a sweep could not cure for lack of room, or nil.
// Its payload is that of a due message.
func (w *Sweeper) Rescue(result *Sweep) *jetstream.Msg {
	if !LacksRoom(result.Stuck) {
		return nil
	}
	if w.rescues == nil {
		w.rescues = make(rescues)
	}
	maps.DeleteFunc(w.rescues, func(_ uint64, r *rescue) bool { return r.notBefore.Load() == nil })
	s := result.stuck[0]
	r := w.rescues[s.Sequence]
	if r == nil {
		r = &rescue{store: w.store, schedule: s}
		w.rescues[s.Sequence] = r
	}
	r.deliveries++
	r.naked.Store(false)
	r.notBefore.Store(new(time.Now().Add(longestRescue)))

	// Neither call can fail on these values.
	bridge, _ := jetstream.NewBridge(r, &jetstream.BridgeConfig{
		NakPacing: -1, Request: r.settle, Consumer: jetstream.ConsumerConfig{AckWait: LongestWait},
	})
	reply := fmt.Sprintf("$JS.ACK.%s.%s.%d.%d.0.%d.0", w.store.Name(), envelope.DueConsumer, r.deliveries, s.Sequence, s.Time.UnixNano())
	m, _ := bridge.Wrap(s.Subject, reply, nil, s.Data)
	return m
}

// Publish implements jetstream.AckPublisher.
func (r *rescue) Publish(subject string, body []byte) error {
	return r.settle(context.Background(), subject, body)
}

func (r *rescue) settle(ctx context.Context, _ string, body []byte) error {
	switch word, rest, _ := strings.Cut(string(body), " "); word {
	case ack.Progress.String():
		return nil
	case ack.Nak.String():
		var nak struct{ Delay time.Duration }
		_ = json.Unmarshal([]byte(rest), &nak) // A plain NAK has no delay.
		r.notBefore.Store(new(time.Now().Add(min(nak.Delay, LongestWait))))
		r.naked.Store(true)
		return nil
	}
	// This spares a newer schedule of the same original.
	if _, err := r.store.stream.Purge(ctx, &jetstream.PurgeOptions{Subject: r.schedule.Subject, Before: r.schedule.Sequence + 1}); err != nil {
		r.notBefore.Store(new(time.Now()))
		return err
	}
	r.notBefore.Store(nil)
	return nil
}
