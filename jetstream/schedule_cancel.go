package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/internal/wire"
)

// CancelSchedule removes the schedule that the stream holds on a subject, and no other message.
// It needs nats-server 2.12.
//
// If it returns nil for a schedule with At, the copy is never published. A repeating schedule may still
// publish a copy that is due at that moment. CancelSchedule fails with [ErrScheduleNotFound] if the
// subject's last message is no schedule, and with [ErrScheduleDue] if the removal may have come too late.
func (s *Stream) CancelSchedule(ctx context.Context, subject string) error {
	c, err := s.beginCancellation(ctx, subject)
	if err != nil {
		return err
	}
	for {
		schedule, err := c.find(ctx)
		if err != nil {
			return err
		}
		// A schedule that is missing by now has fired, or another has replaced it.
		if err := c.remove(ctx, schedule); err == nil {
			return c.checkInTime(schedule)
		} else if !errors.Is(err, ErrMsgNotFound) {
			return err
		}
	}
}

// PublishAndCancelSchedule stores m and removes the schedule on a subject in one step: either both
// happen or neither. Publish to the schedule's target to send its message early, or to another of the
// stream's subjects to record the cancellation. It needs nats-server 2.12.
//
// It fails as [Stream.CancelSchedule] does. With [ErrScheduleDue] m is stored, and the ack is valid. If
// the stream has already seen m's ID, the call fails with [ErrDuplicateID] and the schedule stays. The
// call uses ExpectLastSubjectSeq itself, so m cannot have one.
func (s *Stream) PublishAndCancelSchedule(ctx context.Context, m OutgoingMsg, subject string) (PubAck, error) {
	o := m.options()
	switch {
	case m.Subject == subject:
		return PubAck{}, fmt.Errorf("%w: a message on the schedule's own subject would be removed with it", ErrInvalidConfig)
	case o.ExpectLastSubjectSeq != nil || o.ExpectLastSubject != "":
		return PubAck{}, fmt.Errorf("%w: a message that cancels a schedule cannot have an ExpectLastSubjectSeq", ErrInvalidConfig)
	}
	c, err := s.beginCancellation(ctx, subject)
	if err != nil {
		return PubAck{}, err
	}
	// An older server would store such a message and keep the schedule.
	rollsUp := o.Schedule != nil || o.Header.Get(rollupHeader) != "" || o.Header.Get(scheduleHeader) != ""
	if err := checkLevel(levelIn(c.info.Config.Metadata), []feature{{"a schedule or a rollup that cancels a schedule", server214, rollsUp}}); err != nil {
		return PubAck{}, err
	}
	o.Header.Set("Nats-Scheduler", subject)
	o.Header.Set("Nats-Schedule-Next", "purge")
	o.ExpectStream, o.ExpectLastSubject = cmp.Or(o.ExpectStream, s.name), subject
	return c.publish(ctx, OutgoingMsg{Subject: m.Subject, Data: m.Data, Options: &o})
}

// cancellation is one call that cancels a schedule.
type cancellation struct {
	stream  *Stream
	subject string
	// info has the time on the server's clock, by which the schedule fires. asked is the local time at
	// which info was requested.
	info  *StreamInfo
	asked time.Time
}

func (s *Stream) beginCancellation(ctx context.Context, subject string) (*cancellation, error) {
	if err := wire.CheckSubject(subject); err != nil {
		return nil, err
	}
	asked := time.Now()
	info, err := s.Info(ctx, nil)
	if err != nil {
		return nil, err
	}
	if !info.Config.AllowMsgSchedules {
		return nil, info.Config.featureError("a message schedule", server212, ErrSchedulesDisabled)
	}
	return &cancellation{stream: s, subject: subject, info: info, asked: asked}, nil
}

// find asks the leader, since a replica may not have the schedule yet.
func (c *cancellation) find(ctx context.Context) (*StoredMsg, error) {
	m, err := c.stream.GetLastMsg(ctx, c.subject, &GetOptions{Leader: true})
	switch {
	case errors.Is(err, ErrMsgNotFound):
		return nil, fmt.Errorf("%w on %q", ErrScheduleNotFound, c.subject)
	case err != nil:
		return nil, err
	case m.Header.Get(scheduleHeader) == "":
		return nil, fmt.Errorf("%w on %q: its last message is an ordinary one", ErrScheduleNotFound, c.subject)
	}
	return m, nil
}

// remove deletes the schedule by its sequence, so that a message that was stored since is left alone.
func (c *cancellation) remove(ctx context.Context, schedule *StoredMsg) error {
	if !c.info.Config.DenyDelete {
		return c.stream.DeleteMsg(ctx, schedule.Sequence)
	}
	// Purge instead. A stream with schedules always allows that, and the schedule is the only message
	// on its subject up to its sequence.
	purged, err := c.stream.Purge(ctx, &PurgeOptions{Subject: c.subject, Before: schedule.Sequence + 1})
	if err == nil && purged == 0 {
		return ErrMsgNotFound
	}
	return err
}

// publish looks the schedule up, and stores m on the condition that the schedule is still the last
// message on its subject.
func (c *cancellation) publish(ctx context.Context, m OutgoingMsg) (PubAck, error) {
	client := c.stream.client
	for retries := client.retriesFor(m.Options); ; retries-- {
		schedule, err := c.find(ctx)
		if err != nil {
			return PubAck{}, err
		}
		m.Options.ExpectLastSubjectSeq = &schedule.Sequence
		ack, err := client.Publish(ctx, m.Subject, m.Data, m.Options)
		switch {
		case err == nil && ack.Duplicate:
			return PubAck{}, fmt.Errorf("%w, so the schedule on %q stays", ErrDuplicateID, c.subject)
		case err == nil:
			return ack, c.checkInTime(schedule)
		case !errors.Is(err, ErrWrongLastSeq):
			return PubAck{}, err
		}
		// The schedule has fired or has been replaced, or a cluster is just storing another message that affects it.
		if _, gone := c.find(ctx); gone != nil || retries == 0 {
			return PubAck{}, cmp.Or(gone, err)
		}
		if wait.Sleep(ctx, client.publishRetryWait) != nil {
			return PubAck{}, fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}

// checkInTime returns ErrScheduleDue if a schedule that has just been removed was already due. Once the
// server has read a due schedule, it stores the copy even if the schedule is removed.
func (c *cancellation) checkInTime(schedule *StoredMsg) error {
	latestServerTime := c.info.Timestamp.Add(time.Since(c.asked))
	if isDue(schedule.Header.Get(scheduleHeader), latestServerTime) {
		return fmt.Errorf("%w: %q", ErrScheduleDue, c.subject)
	}
	return nil
}

// isDue reports whether the pattern is that of a single schedule whose time has come.
func isDue(pattern string, now time.Time) bool {
	text, single := strings.CutPrefix(pattern, "@at ")
	at, err := time.Parse(time.RFC3339, text)
	return single && (err != nil || !at.After(now))
}
