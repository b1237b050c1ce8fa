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

// If parked retries themselves fill the storage, the server cannot copy any of them to the due
// subject, so none is ever finished and no room is freed. A rescue breaks this deadlock. It hands
// one schedule to the worker as if it were a delivery, and removes the schedule on the ack. The
// server holds no lease on it, so two workers can rescue the same retry, which then runs twice.

// longestRescue is how long the sweeper waits for a rescue to be settled, before it may hand out
// the schedule again.
const longestRescue = 10 * time.Minute

// rescues holds the rescues of one sweeper, by the stream sequence of the schedule.
type rescues map[uint64]*rescue

// rescue plays the server's part for one rescued schedule: it takes the worker's acks. It
// implements jetstream.AckPublisher.
type rescue struct {
	store      *Store
	schedule   schedule
	deliveries int
	// nakUnsaved is true if the last delivery was NAKed. The stored schedule does not yet have that
	// delay or attempt.
	nakUnsaved atomic.Bool
	// notBefore is when the schedule may run again. It is nil once the schedule is removed.
	notBefore atomic.Pointer[time.Time]
}

// excludeBusy deletes from found the schedules that a worker is handling or has finished, and those
// that wait out the delay of a NAK.
func (rs rescues) excludeBusy(found map[uint64]schedule) {
	for sequence, r := range rs {
		if notBefore := r.notBefore.Load(); notBefore == nil || time.Now().Before(*notBefore) {
			delete(found, sequence)
		}
	}
}

func (rs rescues) hasUnsavedNaks() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(rs)), func(r *rescue) bool { return r.nakUnsaved.Load() })
}

// saveNaks writes the delay and the attempts of each NAKed rescue to its schedule, and forgets the
// rescue. It stops at the first write that fails.
func (rs rescues) saveNaks(ctx context.Context) {
	for sequence, r := range rs {
		if !r.nakUnsaved.Load() {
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

// Rescue returns, as a delivery, one of the overdue schedules that a sweep could not publish again
// for lack of room. It returns nil if there is none. The payload has the format of a due message.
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
	r.nakUnsaved.Store(false)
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
		r.nakUnsaved.Store(true)
		return nil
	}
	// Before keeps the purge from removing a newer schedule of the same original.
	if _, err := r.store.stream.Purge(ctx, &jetstream.PurgeOptions{Subject: r.schedule.Subject, Before: r.schedule.Sequence + 1}); err != nil {
		r.notBefore.Store(new(time.Now()))
		return err
	}
	r.notBefore.Store(nil)
	return nil
}
