package jetstream

import (
	"context"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/wire"
)

// Counter is the state of one subject of a stream with AllowMsgCounter.
type Counter struct {
	Subject string
	Value   *big.Int
	// Increment is what the last message has added.
	Increment *big.Int
	// Sources has the parts of Value that come from other streams' counters: by the stream, and
	// then by the subject there. It is nil if there are none.
	Sources map[string]map[string]*big.Int
	// Sequence and Time are those of the last message.
	Sequence uint64
	Time     time.Time
}

// AddToCounter adds delta, which may be negative, to the counter on one of the stream's subjects, and
// returns the new value. A counter starts at 0. The stream needs AllowMsgCounter and nats-server 2.12.
//
// It calls [Client.Publish] with [PublishOptions.Increment], and o may be nil. After a timeout or a
// broken link, repeating the call is safe only if o has an ID. If the stream has seen that ID, the call
// adds nothing and returns the counter's current value, read from the stream's leader.
func (s *Stream) AddToCounter(ctx context.Context, subject string, delta *big.Int, o *PublishOptions) (*big.Int, error) {
	if delta == nil {
		return nil, fmt.Errorf("%w: the number to add to the counter is nil", ErrInvalidConfig)
	}
	if err := s.checkIncrement(ctx, subject); err != nil {
		return nil, err
	}
	options := (&OutgoingMsg{Options: o}).options()
	options.Increment = delta
	ack, err := s.client.Publish(ctx, subject, nil, &options)
	if err != nil {
		return nil, err
	}
	if ack.Duplicate {
		counter, err := s.GetCounter(ctx, subject, &GetOptions{Leader: true})
		if err != nil {
			return nil, fmt.Errorf("jetstream: an earlier call with the same ID has added to the counter %q, and reading its value failed: %w", subject, err)
		}
		return counter.Value, nil
	}
	value, ok := new(big.Int).SetString(ack.Value, 10)
	if !ok {
		return nil, fmt.Errorf("%w to the publish on %q: %s has stored it, and reports no counter", ErrInvalidReply, subject, ack.Stream)
	}
	return value, nil
}

// checkIncrement checks that the stream allows counters and has the subject. Otherwise the increment
// could reach a stream on an older server, which would store it as an ordinary message. ExpectStream
// cannot prevent that, because an increment may carry no expectation.
func (s *Stream) checkIncrement(ctx context.Context, subject string) error {
	if err := wire.CheckSubject(subject); err != nil {
		return err
	}
	takesSubject := func(cfg *StreamConfig) bool {
		return slices.ContainsFunc(cfg.Subjects, func(filter string) bool { return wire.Covers(filter, subject) })
	}
	cfg, err := s.configWith(ctx, func(cfg *StreamConfig) bool { return cfg.AllowMsgCounter && takesSubject(cfg) })
	switch {
	case err != nil:
		return err
	case !cfg.AllowMsgCounter:
		return cfg.featureError("a counter", server212, ErrCountersDisabled)
	case !takesSubject(cfg):
		return fmt.Errorf("%w: %q is not among the subjects of %s", ErrWrongStream, subject, s.name)
	}
	return nil
}

// GetCounter reads the counter on a subject. It fails with [ErrMsgNotFound] if nothing has
// been added to it. o may be nil.
func (s *Stream) GetCounter(ctx context.Context, subject string, o *GetOptions) (*Counter, error) {
	if err := wire.CheckSubject(subject); err != nil {
		return nil, err
	}
	if err := s.checkHoldsCounters(ctx); err != nil {
		return nil, err
	}
	m, err := s.GetLastMsg(ctx, subject, o)
	if err != nil {
		return nil, err
	}
	return parseCounter(m)
}

// GetCounters reads the counters whose subjects match one of the filters, as of one point in the
// stream. It is [Stream.GetLastMsgs] for counters, with the same needs and limits. o may be nil.
func (s *Stream) GetCounters(ctx context.Context, filters []string, o *GetLastMsgsOptions) ([]*Counter, error) {
	if err := s.checkHoldsCounters(ctx); err != nil {
		return nil, err
	}
	msgs, err := s.GetLastMsgs(ctx, filters, o)
	if err != nil {
		return nil, err
	}
	counters := make([]*Counter, len(msgs))
	for i, m := range msgs {
		if counters[i], err = parseCounter(m); err != nil {
			return nil, err
		}
	}
	return counters, nil
}

// checkHoldsCounters returns an error unless the stream can hold counters. A mirror or a stream with
// sources passes too, since it copies another stream's counters unchanged.
func (s *Stream) checkHoldsCounters(ctx context.Context) error {
	mayHold := func(cfg *StreamConfig) bool { return cfg.AllowMsgCounter || cfg.Mirror != nil || len(cfg.Sources) > 0 }
	cfg, err := s.configWith(ctx, mayHold)
	if err == nil && !mayHold(cfg) {
		return cfg.featureError("a counter", server212, ErrCountersDisabled)
	}
	return err
}

func parseCounter(m *StoredMsg) (*Counter, error) {
	var body struct {
		Value string `json:"val"`
	}
	valid := json.Unmarshal(m.Data, &body) == nil
	number := func(text string) *big.Int {
		n, ok := new(big.Int).SetString(text, 10)
		valid = valid && ok
		return n
	}
	c := &Counter{Subject: m.Subject, Value: number(body.Value), Increment: number(m.Header.Get(incrementHeader)), Sequence: m.Sequence, Time: m.Time}

	if field := m.Header.Get("Nats-Counter-Sources"); field != "" {
		var sources map[string]map[string]string
		valid = json.Unmarshal([]byte(field), &sources) == nil && valid
		c.Sources = make(map[string]map[string]*big.Int, len(sources))
		for stream, values := range sources {
			c.Sources[stream] = make(map[string]*big.Int, len(values))
			for subject, value := range values {
				c.Sources[stream][subject] = number(value)
			}
		}
	}
	if !valid {
		return nil, fmt.Errorf("%w: message %d on %q is not a counter", ErrInvalidReply, m.Sequence, m.Subject)
	}
	return c, nil
}
