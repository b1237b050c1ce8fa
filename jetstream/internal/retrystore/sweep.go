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
	// sweepEvery is the pause between two rounds. A round reads at most roundReads messages and
	// roundBytes bytes.
	sweepEvery             = 2 * time.Second
	roundReads, roundBytes = 48, 2 << 20
	// Of a round's reads, at most roundProbes go to probes and roundSamples to random sequences.
	// For a random read the server loads and indexes a block of up to 8 MiB, which takes some 10
	// ms.
	roundProbes, roundSamples = 14, 2
	// Once an overdue schedule is found, the sweeper makes a fast walk: it reads the whole stream
	// in rounds of this size, without pauses.
	fastReads, fastBytes = 2000, 16 << 20
	// A stream up to this size gets a fast walk when the sweeper starts, because schedules may have
	// become overdue while no worker was running.
	smallStream, smallStreamBytes = 10_000, 64 << 20
	// fastLookBack is how many sequences before an overdue schedule the fast walk starts, so that
	// it finds the schedule's neighbours first.
	fastLookBack = 1000
	// stuckPause is the pause between rounds while there is no room to publish overdue schedules
	// again.
	stuckPause = 500 * time.Millisecond
	// orphansEvery is the time between two searches for parts without a record.
	orphansEvery = recordstream.OrphanAge / 2
)

// Sweeper finds the parked retries that the server has failed to release at their due time, and
// publishes them again. It is not safe for concurrent use.
type Sweeper struct {
	store *Store
	// cursor is the sequence at which the walk through the stream continues. earliest is the
	// earliest time at which a schedule below the cursor fires. A walk that has reached the end
	// starts again only after that time, so an idle stream costs no reads.
	cursor   uint64
	earliest time.Time
	// fastLeft is how many messages the fast walk has still to read, or 0 if there is none.
	fastLeft int
	// stuck has the sequences of the overdue schedules that the last round could not publish again.
	stuck     []uint64
	rescues   rescues
	orphansAt time.Time
}

// Sweep is the result of one round.
type Sweep struct {
	Overdue
	// Stuck is the error, if any, with which publishing an overdue schedule again failed.
	Stuck error
	// Pause is the time until the next round.
	Pause time.Duration

	stuck []schedule
}

// NewSweeper returns a sweeper that has read nothing yet.
func (s *Store) NewSweeper() *Sweeper {
	w := &Sweeper{store: s, orphansAt: time.Now().Add(orphansEvery)}
	if state := &s.Info().State; state.Msgs <= smallStream && state.Bytes <= smallStreamBytes {
		w.fastLeft = int(state.Msgs)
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
	probes := slices.Concat(w.stuck, w.store.probes.take(overdueCutoff(info)))
	w.stuck = nil
	if info.State.Msgs == 0 {
		w.fastLeft, w.rescues = 0, nil
		return result, nil
	}
	if time.Now().After(w.orphansAt) {
		w.orphansAt = time.Now().Add(orphansEvery)
		_ = w.store.RemoveOrphans(ctx, recordstream.OrphanAge) // Orphans only take up room until the next try.
	}
	if !info.Config.AllowMsgSchedules {
		return result, nil
	}

	w.rescues.saveNaks(ctx)
	h := w.search(ctx, info, probes)
	result.Overdue = h.overdue()
	w.rearmFound(ctx, h, &result)
	if result.Stuck != nil || w.rescues.hasUnsavedNaks() {
		result.Pause = stuckPause
	} else if w.fastLeft > 0 && h.err == nil {
		result.Pause = 0
	}
	return result, h.err
}

// Close makes a last try to store the delays and attempts of rescues that were NAKed.
func (w *Sweeper) Close(ctx context.Context) { w.rescues.saveNaks(ctx) }

func (w *Sweeper) search(ctx context.Context, info *jetstream.StreamInfo, probes []uint64) *search {
	if w.fastLeft > 0 {
		h := w.store.newSearch(info, fastReads, fastBytes)
		w.walk(ctx, h)
		w.rescues.excludeBusy(h.found)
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
	if w.rescues.excludeBusy(h.found); len(h.found) > 0 {
		first := slices.Min(slices.Collect(maps.Keys(h.found)))
		// The cursor jumps, so earliest no longer covers all that lies below it. A time in the past
		// makes the walk start again when it reaches the end.
		w.cursor, w.earliest, w.fastLeft = first-min(first, fastLookBack), time.Unix(1, 0), int(info.State.Msgs)
	}
	return h
}

func (w *Sweeper) mustWalkAgain(info *jetstream.StreamInfo) bool {
	return !w.earliest.IsZero() && w.earliest.Before(overdueCutoff(info))
}

// walk reads on from the cursor. At the end of the stream it wraps around, at most once.
func (w *Sweeper) walk(ctx context.Context, h *search) {
	state := &h.info.State
	for restarted := w.cursor <= state.FirstSeq; !h.exhausted(); {
		if w.cursor > state.LastSeq {
			if restarted || !w.mustWalkAgain(h.info) {
				w.fastLeft = 0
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
			w.cursor, w.fastLeft = sequence+1, max(w.fastLeft-1, 0)
		}
		if !fires.IsZero() && (w.earliest.IsZero() || fires.Before(w.earliest)) {
			w.earliest = fires
		}
	}
}

// rearmFound publishes each overdue schedule again. It stops trying at the first refusal, because
// the others would be refused too.
func (w *Sweeper) rearmFound(ctx context.Context, h *search, result *Sweep) {
	for sequence, s := range h.found { // In a random order, so that workers choose different ones to rescue.
		if result.Stuck == nil {
			result.Stuck = w.store.rearm(ctx, s)
		}
		if result.Stuck != nil {
			result.stuck, w.stuck = append(result.stuck, s), append(w.stuck, sequence)
		}
	}
	if result.Stuck != nil {
		w.fastLeft = 0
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
