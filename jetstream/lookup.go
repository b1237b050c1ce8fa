package jetstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/internal/wire"
)

const (
	// refreshEvery is how old the config may grow while a handle receives.
	refreshEvery = 30 * time.Second
	// lookupTimeout bounds a look at the consumer that is made on behalf of another call.
	lookupTimeout = time.Second
)

// goneError says that the consumer no longer exists.
func (c *Consumer) goneError(cause error) error {
	return fmt.Errorf("%w: %s on stream %s is gone: %w", ErrConsumerNotFound, c.name, c.stream, cause)
}

func isGone(err error) bool {
	return errors.Is(err, ErrConsumerNotFound) || errors.Is(err, ErrStreamNotFound)
}

// confirmGone tells a deleted consumer, for which it returns an error, from one
// that is between leaders. Neither answers a pull or an ack.
func (c *Consumer) confirmGone(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	for {
		asked := time.Now()
		_, err := c.Info(ctx)
		if !isGone(err) {
			return nil
		}
		if c.noteDenial(asked) {
			return c.goneError(err)
		}
		if wait.Sleep(ctx, denialPause) != nil {
			return nil
		}
	}
}

// noteDenial reports whether the consumer is now gone beyond doubt.
func (c *Consumer) noteDenial(asked time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.denials.note(asked)
}

func (c *Consumer) nextRefresh() clock.Instant {
	return clock.Instant(c.readAt.Load()).Add(refreshEvery)
}

// claimRefresh reports whether the config is old, to one caller for each period.
func (c *Consumer) claimRefresh(now clock.Instant) bool {
	last := c.readAt.Load()
	return now.Sub(clock.Instant(last)) >= refreshEvery && c.readAt.CompareAndSwap(last, int64(now))
}

// lookUp reads the consumer's info without waiting for it. The answer refreshes the
// handle, or ends the session if the consumer is gone.
func (s *session) lookUp() {
	c := s.consumer
	subject := c.client.prefix + "." + consumerEndpoint("INFO", c.stream, c.name)
	s.engine.Forget(s.lookupID)
	var err error
	if s.lookupID, err = s.engine.Expect(subject, &lookup{s, subject, time.Now()}); err != nil {
		return
	}
	if s.engine.SendTo(subject, s.lookupID, nil, conn.Perishable) != nil {
		s.engine.Forget(s.lookupID)
	}
}

type lookup struct {
	session *session
	subject string
	asked   time.Time
}

func (l *lookup) Answer(f *wire.Frame) {
	s, info := l.session, new(ConsumerInfo)
	switch err := decodeReply(l.subject, f.Data(), info); {
	case err == nil && info.Name == s.consumer.name:
		info.nameConfig()
		s.consumer.remember(info)
	case isGone(err):
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.consumer.noteDenial(l.asked) {
			s.stop(s.consumer.goneError(err))
		} else {
			time.AfterFunc(denialPause, s.lookUpAgain)
		}
	}
}

func (s *session) lookUpAgain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.active() {
		s.lookUp()
	}
}

// Fail leaves the config as it was. The trouble that asked for the lookup asks again if it lasts.
func (*lookup) Fail(error) {}
