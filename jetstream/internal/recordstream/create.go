package recordstream

import (
	"context"
	"errors"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

const (
	// If the account requires MaxBytes, a new stream gets defaultMaxBytes, or 1/defaultShare of the
	// account's unreserved storage if that is less.
	defaultMaxBytes = 256 << 20
	defaultShare    = 4
	// smallestMaxBytes is the size at which Create stops trying smaller ones.
	smallestMaxBytes = 64 << 10
)

var (
	errMaxBytesRequired = &jetstream.APIError{ErrCode: 10113}
	errMaxBytesTooLarge = &jetstream.APIError{ErrCode: 10122}
)

// Create creates a stream. If cfg has no MaxBytes and the account requires one, it gets a default.
func Create(ctx context.Context, js *jetstream.Client, cfg jetstream.StreamConfig) (*jetstream.Stream, error) {
	create := func(ctx context.Context) (*jetstream.Stream, error) { return js.CreateStream(ctx, cfg) }
	_, err := startup.Do(ctx, js, create)
	if errors.Is(err, errMaxBytesRequired) {
		for cfg.MaxBytes = defaultSize(ctx, js, &cfg); ; cfg.MaxBytes /= defaultShare {
			_, err = startup.Do(ctx, js, create)
			tooLarge := errors.Is(err, errMaxBytesTooLarge) || errors.Is(err, jetstream.ErrInsufficientResources)
			if !tooLarge || cfg.MaxBytes <= smallestMaxBytes {
				break
			}
		}
	}
	if err != nil {
		return nil, err
	}
	return startup.Need(ctx, js, startup.Stream(js, cfg.Name)) // The reply to a create does not name the domain.
}

// defaultSize returns the MaxBytes to try first. If the account's info cannot be read, that is
// defaultMaxBytes.
func defaultSize(ctx context.Context, js *jetstream.Client, cfg *jetstream.StreamConfig) int64 {
	account, err := js.AccountInfo(ctx)
	if err != nil {
		return defaultMaxBytes
	}
	room, size := roomOf(account, cfg), int64(defaultMaxBytes)
	if room.limit > 0 {
		size = min(size, max((room.limit-room.reserved)/defaultShare, smallestMaxBytes))
	}
	if room.perStream > 0 {
		size = min(size, room.perStream)
	}
	return size
}

// Update changes a stream's config. It returns a handle with a fresh info.
func Update(ctx context.Context, js *jetstream.Client, cfg jetstream.StreamConfig) (*jetstream.Stream, error) {
	_, err := startup.Do(ctx, js, func(ctx context.Context) (*jetstream.Stream, error) { return js.UpdateStream(ctx, cfg) })
	if err != nil {
		return nil, err
	}
	return startup.Need(ctx, js, startup.Stream(js, cfg.Name))
}
