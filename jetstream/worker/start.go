package worker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

const (
	// startPause is the time between two tries to start.
	startPause = 250 * time.Millisecond
	// firstStartTime bounds the first read of the consumer's info, so that a silent server is reported
	// soon. startTime bounds the later ones. It is long enough to confirm a "not found", which a
	// starting server can give wrongly.
	firstStartTime, startTime = 3 * time.Second, 15 * time.Second
)

// start checks the consumer, and opens the retry stream if the config needs one. It waits for
// as long as the server does not answer.
func (r *run) start(ctx context.Context) (*retryStream, error) {
	for limit := firstStartTime; ; limit = max(r.js.Timeout(), startTime) {
		retries, err := r.tryStart(ctx, limit)
		if !jetstream.IsTransient(err) || ctx.Err() != nil || errors.As(err, new(*unreachableRetriesError)) {
			return retries, err
		}
		r.standby.Store(false)
		r.state.Store(new(fmt.Errorf("%w: it waits for the server: %w", ErrNotRunning, err)))
		r.problems.report(unreachableProblem("the worker cannot start yet", err))
		if err := wait.Sleep(ctx, startPause); err != nil {
			return nil, err
		}
	}
}

func (r *run) tryStart(ctx context.Context, limit time.Duration) (*retryStream, error) {
	if !r.engine.Online() {
		return nil, reprise.ErrDisconnected
	}
	reading, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	info, err := startup.Need(reading, r.js, func(ctx context.Context) (*jetstream.ConsumerInfo, error) {
		asked := time.Now()
		info, err := r.consumer.Info(ctx)
		if err == nil {
			r.checkedAt = r.clock.Now()
			r.serverClock.Observe(info.Timestamp, asked, time.Now())
		}
		return info, err
	})
	if err != nil {
		return nil, err
	}
	stream, err := r.stream.read(ctx)
	if err != nil {
		return nil, err
	}
	problems := r.settingsProblems(&info.Config, stream)
	if err := errorIfUnsafe(problems); err != nil {
		return nil, err
	}
	for _, p := range problems {
		if !r.warned {
			r.problems.report(p)
		}
	}
	if r.warned = true; !r.cfg.needsRetryStream() {
		return nil, nil
	}
	retries, err := r.useRetries(ctx)
	if errors.Is(err, jetstream.ErrNotEnabled) { // The consumer has answered, so the likely cause is a missing import.
		err = &unreachableRetriesError{err}
	} else if err == nil {
		r.pausedAtStart, err = r.pausedKeys(ctx, retries.store)
	}
	return retries, err
}

// unreachableRetriesError marks a lack of responders for the retry stream, which waiting would not cure.
type unreachableRetriesError struct{ error }

func (e *unreachableRetriesError) Unwrap() error { return e.error }

// sourceStream reads and caches the info of the consumer's stream, if the user has the permission.
type sourceStream struct {
	consumer  *jetstream.Consumer
	last      atomic.Pointer[jetstream.StreamInfo]
	forbidden atomic.Bool
}

// read returns nil, nil if the user may not read the info. After such a refusal it does not ask again.
func (s *sourceStream) read(ctx context.Context) (*jetstream.StreamInfo, error) {
	if s.forbidden.Load() {
		return nil, nil
	}
	js := s.consumer.Client()
	stream, err := startup.Need(ctx, js, startup.Stream(js, s.consumer.Stream()))
	if startup.IsForbidden(err) && s.last.Load() == nil {
		s.forbidden.Store(true)
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	s.last.Store(stream.CachedInfo())
	return stream.CachedInfo(), nil
}
