package retrystore

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

const (
	// sweepEvery is the pause between two rounds, each of which reads so much at most.
	sweepEvery             = 2 * time.Second
	roundReads, roundBytes = 48, 2 << 20
	// Of those reads, so many may be probes, and so many at random. For a random one, the server
	// loads and indexes a block of up to 8 MiB, which takes it some 10 ms.
	roundProbes, roundSamples = 14, 2
	// Once a schedule is found overdue, the whole stream is read in rounds of this size, without pauses.
	urgentReads, urgentBytes = 2000, 16 << 20
	// So is a small stream at the start, since there may have been no worker when trouble came.
	smallStream, smallStreamBytes = 10_000, 64 << 20
	// urgentLookBack is how far before such a find the reading starts, to take in its neighbours.
	urgentLookBack = 1000
	// stuckPause is the pause while there is no room to cure what was found.
	stuckPause = 500 * time.Millisecond
	// orphansEvery is the time between two searches for parts without a record.
	orphansEvery = recordstream.OrphanAge / 2
)

// Sweeper finds the parked retries that the server has failed to release, and cures them.
// It is for one goroutine.
type Sweeper struct {
	store *Store
	// cursor is the sequence from which the walk through the stream goes on, and earliest is the
	// first time at which a schedule below it fires. A walk that has reached the end starts
	// again only when that time has passed, so a stream at rest costs no reads.
	cursor   uint64
	earliest time.Time
	// urgent counts the messages to read before the walk slows down again.
	urgent int
	// stuck has the sequences that the last round could not cure.
	stuck     []uint64
	rescues   rescues
	orphansAt time.Time
}

// Sweep is the result of one round.
type Sweep struct {
	Overdue
	// Stuck is why the server would not take an overdue schedule again, if it would not.
	Stuck error
	// Pause is the time until the next round.
	Pause time.Duration

	stuck []schedule
}

// NewSweeper returns a sweeper that has read nothing yet.
func (s *Store) NewSweeper() *Sweeper {
	w := &Sweeper{store: s, orphansAt: time.Now().Add(orphansEvery)}
	if state := &s.Info().State; state.Msgs <= smallStream && state.Bytes <= smallStreamBytes {
		w.urgent = int(state.Msgs)
	}
	return w
}

// Sweep reads the stream's info and some of its messages, and publishes again each
// schedule that is overdue, which makes the server release it.
func (w *Sweeper) Sweep(ctx context.Context) (Sweep, error) {
	result := Sweep{Pause: sweepEvery}
	info, err := w.store.Refresh(ctx)
	if err != nil {
		return result, err
	}
	probes := slices.Concat(w.stuck, w.store.probes.take(cutoff(info)))
	w.stuck = nil
	if info.State.Msgs == 0 {
		w.urgent, w.rescues = 0, nil
		return result, nil
	}
	if time.Now().After(w.orphansAt) {
		w.orphansAt = time.Now().Add(orphansEvery)
		_ = w.store.RemoveOrphans(ctx, recordstream.OrphanAge) // They cost only room, until the next time.
	}
	if !info.Config.AllowMsgSchedules {
		return result, nil
	}

	w.rescues.record(ctx)
	h := w.search(ctx, info, probes)
	result.Overdue = h.overdue()
	w.cure(ctx, h, &result)
	if result.Stuck != nil || w.rescues.unrecorded() {
		result.Pause = stuckPause
	} else if w.urgent > 0 && h.err == nil {
		result.Pause = 0
	}
	return result, h.err
}

// Close makes a last try to store what only this sweeper knows of its rescues.
func (w *Sweeper) Close(ctx context.Context) { w.rescues.record(ctx) }

func (w *Sweeper) search(ctx context.Context, info *jetstream.StreamInfo, probes []uint64) *search {
	if w.urgent > 0 {
		h := w.store.newSearch(info, urgentReads, urgentBytes)
		w.walk(ctx, h)
		w.rescues.spare(h.found)
		return h
	}
	h := w.store.newSearch(info, roundReads, roundBytes)
	for _, sequence := range probes[:min(len(probes), roundProbes)] {
		h.read(ctx, sequence)
	}
	if info.State.Msgs > roundReads && (w.cursor+roundReads <= info.State.LastSeq || w.mustWalkAgain(info)) {
		h.sample(ctx, roundSamples)
	}
	w.walk(ctx, h)
	if w.rescues.spare(h.found); len(h.found) > 0 {
		first := slices.Min(slices.Collect(maps.Keys(h.found)))
		// What lies below the new cursor is no longer known, so the walk must come round to it.
		w.cursor, w.earliest, w.urgent = first-min(first, urgentLookBack), time.Unix(1, 0), int(info.State.Msgs)
	}
	return h
}

func (w *Sweeper) mustWalkAgain(info *jetstream.StreamInfo) bool {
	return !w.earliest.IsZero() && w.earliest.Before(cutoff(info))
}

// walk reads on from the cursor, and starts again from the beginning once at most.
func (w *Sweeper) walk(ctx context.Context, h *search) {
	state := &h.info.State
	for restarted := w.cursor <= state.FirstSeq; !h.spent(); {
		if w.cursor > state.LastSeq {
			if restarted || !w.mustWalkAgain(h.info) {
				w.urgent = 0
				return
			}
			restarted, w.cursor, w.earliest = true, 0, time.Time{}
		}
		sequence, fires := h.read(ctx, max(w.cursor, state.FirstSeq))
		switch {
		case h.err != nil:
			return
		case sequence == 0:
			w.cursor = state.LastSeq + 1
		default:
			w.cursor, w.urgent = sequence+1, max(w.urgent-1, 0)
		}
		if !fires.IsZero() && (w.earliest.IsZero() || fires.Before(w.earliest)) {
			w.earliest = fires
		}
	}
}

// cure stops at the first refusal, since the others need as much room.
func (w *Sweeper) cure(ctx context.Context, h *search, result *Sweep) {
	for sequence, s := range h.found { // In a random order, so that workers choose different ones to rescue.
		if result.Stuck == nil {
			result.Stuck = w.store.rearm(ctx, s)
		}
		if result.Stuck != nil {
			result.stuck, w.stuck = append(result.stuck, s), append(w.stuck, sequence)
		}
	}
	if result.Stuck != nil {
		w.urgent = 0
	}
}

// rearm publishes a schedule again, unless it has fired or has been replaced.
func (s *Store) rearm(ctx context.Context, overdue schedule) error {
	_, err := s.stream.Publish(ctx, overdue.Subject, overdue.Data, &jetstream.PublishOptions{
		Schedule: &jetstream.Schedule{Target: s.names.Due(), At: overdue.due}, ExpectLastSubjectSeq: &overdue.Sequence,
	}, true)
	if errors.Is(err, jetstream.ErrWrongLastSeq) {
		return nil
	}
	return err
}
