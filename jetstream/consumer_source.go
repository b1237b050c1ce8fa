package jetstream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/pull"
	"github.com/reprise-go/reprise/internal/receive"
)

// consumerHandle is a Consumer as its receive.Source sees it.
type consumerHandle Consumer

func (h *consumerHandle) ReadInfo(ctx context.Context) (denied bool, err error) {
	_, err = (*Consumer)(h).Info(ctx)
	return isGone(err), err
}

func (h *consumerHandle) TakeInfo(answer []byte) error {
	c, info := (*Consumer)(h), new(ConsumerInfo)
	switch err := decodeReply(c.apiSubject("INFO"), answer, info); {
	case err == nil && info.Name == c.name:
		info.fillConfigName()
		c.storeInfo(info)
	case isGone(err):
		return err
	}
	return nil
}

func (h *consumerHandle) GoneError(cause error) error {
	return fmt.Errorf("%w: %s on stream %s is gone: %w", ErrConsumerNotFound, h.name, h.stream, cause)
}

func isGone(err error) bool {
	return errors.Is(err, ErrConsumerNotFound) || errors.Is(err, ErrStreamNotFound)
}

func deliveryLimits(cfg *ConsumerConfig, ackPending int) *receive.Limits {
	l := &receive.Limits{
		Limits: acking.Limits{MaxDeliver: cfg.MaxDeliver, MaxAckPending: cfg.MaxAckPending, AckPending: ackPending, AckAll: cfg.AckPolicy == AckAll},
		Push:   cfg.DeliverSubject != "",
		Pull: pull.Limits{
			Batch: cfg.MaxRequestBatch, Bytes: cfg.MaxRequestMaxBytes, Expiry: cfg.MaxRequestExpires, Waiting: cfg.MaxWaiting,
			Pinned: cfg.PriorityPolicy == PriorityPinnedClient, PinTTL: cfg.PinnedTTL, Inactive: cfg.InactiveThreshold,
		},
	}
	if first := cfg.Lease(1); first != 0 {
		if l.Leases = slices.Clone(cfg.BackOff); len(l.Leases) == 0 {
			l.Leases = []time.Duration{first}
		}
	}
	if l.MaxAckPending <= 0 {
		l.MaxAckPending = math.MaxInt
	}
	// A pinned client keeps its pin only while its pulls keep coming.
	if keepPin := cfg.PinnedTTL / 2; keepPin > 0 && (l.Pull.Expiry == 0 || keepPin < l.Pull.Expiry) {
		l.Pull.Expiry = keepPin
	}
	return l
}
