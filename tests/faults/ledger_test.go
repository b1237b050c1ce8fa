//go:build unix

package faults_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
)

// ledger knows what publishers were told and what handlers did. It reads the streams
// with nats.go, and letters by docs/stored-formats.md, so it trusts none of our code.
type ledger struct {
	mu       sync.Mutex
	acked    map[int]uint64 // The sequence that each job's ack named.
	attempts map[int][]attempt
	newest   atomic.Int64 // The highest id that a handler has had.
}

func newLedger() *ledger {
	return &ledger{acked: map[int]uint64{}, attempts: map[int][]attempt{}}
}

func (l *ledger) published(id int, sequence uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acked[id] = sequence
}

func (l *ledger) attempted(a attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.attempts[a.ID] = append(l.attempts[a.ID], a)
	l.newest.Store(max(l.newest.Load(), int64(a.ID)))
}

func (l *ledger) size() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.acked)
}

// holdings are the sequences of the source stream that belong to each job.
type holdings struct {
	// stored has one for each copy in that stream, and letters one for each dead letter.
	stored, letters map[int][]uint64
}

func readHoldings(ctx context.Context, js natsjs.JetStream) (holdings, error) {
	h := holdings{map[int][]uint64{}, map[int][]uint64{}}
	err := readStream(ctx, js, streamName, func(sequence uint64, data []byte) error {
		j, err := parseJob(data)
		h.stored[j.id] = append(h.stored[j.id], sequence)
		return err
	})
	if err != nil {
		return h, err
	}
	return h, readStream(ctx, js, letterStream, func(_ uint64, data []byte) error {
		var head struct {
			Sequence uint64 `json:"sequence"`
			DataSize int    `json:"data_size"`
		}
		line, rest, _ := bytes.Cut(data, []byte("\n"))
		if err := json.Unmarshal(line, &head); err != nil || head.DataSize > len(rest) {
			return fmt.Errorf("damaged letter %q", data)
		}
		j, err := parseJob(rest[len(rest)-head.DataSize:])
		h.letters[j.id] = append(h.letters[j.id], head.Sequence)
		return err
	})
}

// readStream reads as many messages as the leader has, of a stream that is at rest.
func readStream(ctx context.Context, js natsjs.JetStream, name string, visit func(uint64, []byte) error) error {
	stream, err := js.Stream(ctx, name)
	if err != nil {
		return err
	}
	state := stream.CachedInfo().State
	if state.Msgs == 0 {
		return nil
	}
	reader, err := stream.OrderedConsumer(ctx, natsjs.OrderedConsumerConfig{})
	if err != nil {
		return err
	}
	messages, err := reader.Messages(natsjs.PullMaxMessages(5000))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for range state.Msgs {
		m, err := messages.Next(natsjs.NextMaxWait(patience))
		if err != nil {
			return fmt.Errorf("read the %d messages of %s: %w", state.Msgs, name, err)
		}
		metadata, err := m.Metadata()
		if err != nil {
			return err
		}
		if err := visit(metadata.Sequence.Stream, m.Data()); err != nil {
			return err
		}
	}
	return nil
}

// verdict is the ledger's account of the publishes that were acked.
type verdict struct {
	acked, handled, deadLettered int
	// lost are neither handled nor dead letters, and doubled have two letters for one stored message.
	lost, doubled []int
	// misplaced are not in the stream where their ack said, which is the server's doing.
	misplaced []int

	// The rest is allowed, and is counted.
	storedTwice, retries, unparked int
	duplicates, early              []attempt
}

func (l *ledger) judge(h holdings) verdict {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := verdict{acked: len(l.acked)}
	for _, id := range slices.Sorted(maps.Keys(l.acked)) {
		letters := slices.Sorted(slices.Values(h.letters[id]))
		switch handled := v.count(l.attempts[id]); {
		case handled:
			v.handled++
		case len(letters) > 0:
			v.deadLettered++
		default:
			v.lost = append(v.lost, id)
		}
		if all := len(letters); len(slices.Compact(letters)) < all {
			v.doubled = append(v.doubled, id)
		}
		if !slices.Contains(h.stored[id], l.acked[id]) {
			v.misplaced = append(v.misplaced, id)
		}
		if len(h.stored[id]) > 1 {
			v.storedTwice++
		}
	}
	return v
}

// count takes in the attempts at one job. A duplicate follows a success or a final failure,
// or repeats an attempt's number. A retry is early if it comes before the time that was asked for.
func (v *verdict) count(attempts []attempt) (handled bool) {
	slices.SortFunc(attempts, func(a, b attempt) int { return a.At.Compare(b.At) })
	var last attempt
	for i, a := range attempts {
		handled = handled || a.Handled
		if i > 0 {
			if last.Delay == 0 || last.N >= maxAttempts || a.N <= last.N {
				v.duplicates = append(v.duplicates, a)
				continue
			}
			v.retries++
			if a.Unparked {
				v.unparked++
			}
			if a.At.Before(last.At.Add(last.Delay)) {
				v.early = append(v.early, a)
			}
		}
		last = a
	}
	return handled
}

func (v verdict) String() string {
	return fmt.Sprintf("%d publishes acked: %d handled, %d dead-lettered, %d lost\n"+
		"%d doubled letters, %d publishes misplaced, %d stored twice\n"+
		"%d duplicate attempts; %d retries, %d of them from the retry stream and %d early",
		v.acked, v.handled, v.deadLettered, len(v.lost), len(v.doubled), len(v.misplaced), v.storedTwice,
		len(v.duplicates), v.retries, v.unparked, len(v.early))
}

// story tells what is known of some jobs, to find out what went wrong with them.
func (l *ledger) story(ids []int, h holdings) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var b bytes.Buffer
	for _, id := range ids[:min(len(ids), 20)] {
		fmt.Fprintf(&b, "job %d: acked at %d, stored at %v, letters of %v\n", id, l.acked[id], h.stored[id], h.letters[id])
		for _, a := range l.attempts[id] {
			fmt.Fprintf(&b, "  %s attempt %d, unparked %t, handled %t, delay %v\n", a.At.Format(clockTime), a.N, a.Unparked, a.Handled, a.Delay)
		}
	}
	return b.String()
}

func TestLedgerCountsDuplicatesAndEarlyRetries(t *testing.T) {
	t.Parallel()
	at := time.UnixMilli
	l := newLedger()
	for id := 1; id <= 3; id++ {
		l.published(id, uint64(id))
	}
	records := []attempt{
		{ID: 1, N: 2, At: at(1000), Handled: true, Unparked: true}, // Records of two workers arrive in any order.
		{ID: 1, N: 1, At: at(0), Delay: time.Second},
		{ID: 2, N: 1, At: at(0), Delay: time.Second},
		{ID: 2, N: 2, At: at(999), Handled: true},
		{ID: 2, N: 3, At: at(3000), Handled: true},
		{ID: 3, N: 1, At: at(0)},
		{ID: 3, N: 2, At: at(1)},
		{ID: 1, N: 1, At: at(500), Delay: time.Second},
	}
	for _, a := range records {
		l.attempted(a)
	}
	got := l.judge(holdings{stored: map[int][]uint64{1: {1}, 2: {7}, 3: {3, 4}}, letters: map[int][]uint64{3: {3, 4}}})
	assert.Equal(t, verdict{
		acked: 3, handled: 2, deadLettered: 1, misplaced: []int{2},
		storedTwice: 1, retries: 2, unparked: 1, duplicates: []attempt{records[7], records[4], records[6]}, early: records[3:4],
	}, got)
}
