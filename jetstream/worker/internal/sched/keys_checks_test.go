package sched

import (
	"time"

	"github.com/stretchr/testify/require"
)

func (w *world) checkBatch(batch []Job[*held]) {
	t, k := w.t, &w.cfg.Keys
	require.Equal(t, k.Batch.Size > 0, len(batch) > 0)
	require.LessOrEqual(t, len(batch), k.Batch.Size)
	for i := 1; i < len(batch); i++ {
		m, before := batch[i].Msg, batch[i-1].Msg
		require.False(t, m.cancelled, "a start after a cancel")
		require.Zero(t, batch[0].Probe, "a probe is not alone")
		require.GreaterOrEqual(t, w.now, max(m.due, m.notBefore), "a start before its time")
		require.Equal(t, w.limitKey(before.message), w.limitKey(m.message), "a batch of two keys")
		if k.Ordered {
			require.Less(t, before.id.Sequence, m.id.Sequence)
			for _, between := range w.messages[before.id.Sequence : m.id.Sequence-1] {
				require.True(t, between.finished || w.limitKey(between) != w.limitKey(m.message), "a batch leaves out %d", between.id.Sequence)
			}
		}
	}
}

func (w *world) checkStart(s *modelWorker, j Job[*held]) {
	t, k, m, h := w.t, &w.cfg.Keys, j.Msg, w.history(j.Msg.message)
	require.GreaterOrEqual(t, w.now, max(m.due, m.notBefore), "a start before its time")
	require.False(t, m.cancelled, "a start after a cancel")
	require.False(t, w.paused[w.limitKey(m.message)], "a start of a paused key")
	require.LessOrEqual(t, s.Running(), w.cfg.Slots)

	var running, unsettled, probes int
	for _, other := range w.workers {
		for _, c := range other.calls {
			if w.limitKey(c.job.Msg.message) != w.limitKey(m.message) {
				continue
			}
			if unsettled++; !c.offSlot {
				running, probes = running+1, probes+int(min(c.job.Probe, 1))
			}
		}
	}
	if k.Concurrency > 0 {
		require.Less(t, running, k.Concurrency, "too many calls of a key")
	}

	h.starts = append(h.starts, w.now)
	tolerance := 2 * time.Millisecond
	if k.Shared {
		tolerance += k.Interval // A reserved start may be used late.
	}
	for i, earlier := range h.starts {
		require.GreaterOrEqual(t, w.now.Sub(earlier)+tolerance, time.Duration(len(h.starts)-i-k.Burst)*k.Interval, "too many starts of a key")
	}

	require.False(t, j.Probe > 0 && probes > 0, "two probes at once")
	if !k.Shared || j.Probe > 0 { // The news of a shared breaker takes time.
		require.Equal(t, h.breaker.IsOpen(), j.Probe > 0, "a call that is no probe while the breaker is open")
		require.GreaterOrEqual(t, w.now, h.breaker.OpenUntil, "a probe before the end of the cooldown")
	}

	if k.Ordered {
		require.Zero(t, unsettled, "a start before the ack of the last is confirmed")
		for _, earlier := range w.messages[:m.id.Sequence-1] {
			require.True(t, earlier.finished || w.limitKey(earlier) != w.limitKey(m.message), "%d starts before %d", m.id.Sequence, earlier.id.Sequence)
		}
	}
}
