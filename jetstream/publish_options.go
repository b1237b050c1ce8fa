package jetstream

import (
	"context"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

// NeverExpire is the TTL of a message that outlives the stream's MaxAge.
const NeverExpire time.Duration = -1

// The header fields that are read as well as written.
const (
	msgIDHeader                = "Nats-Msg-Id"
	expectLastSeqHeader        = "Nats-Expected-Last-Sequence"
	expectLastSubjectSeqHeader = "Nats-Expected-Last-Subject-Sequence"
	expectLastSubjectHeader    = "Nats-Expected-Last-Subject-Sequence-Subject"
	incrementHeader            = "Nats-Incr"
	rollupHeader               = "Nats-Rollup"
	scheduleHeader             = "Nats-Schedule"
)

// PublishOptions adjust one publish. Each becomes a header field, in place of any
// of that name in Header.
type PublishOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Header is the message's own header.
	Header msg.Header
	// ID makes the stream drop another message with the same id within its duplicate window.
	ID string

	// ExpectStream fails the publish with ErrWrongStream if another stream has the subject.
	ExpectStream string
	// ExpectLastID fails the publish with ErrWrongLastID unless the stream's last message has this id.
	ExpectLastID string
	// ExpectLastSeq fails the publish with ErrWrongLastSeq unless the stream's last sequence is this one.
	ExpectLastSeq *uint64
	// ExpectLastSubjectSeq fails the publish with ErrWrongLastSeq unless the last message on the
	// subject has this sequence. 0 expects that the subject has no message. If ExpectLastSubject is
	// set, that subject is checked in place of the message's own. It may hold wildcards.
	ExpectLastSubjectSeq *uint64
	ExpectLastSubject    string

	// TTL removes the message after this time, rounded up to whole seconds and at most
	// 100 years, or is NeverExpire. The stream needs AllowMsgTTL.
	TTL time.Duration
	// Schedule makes the message a schedule. The stream needs AllowMsgSchedules.
	Schedule *Schedule
	// NotBefore has Reprise's workers hold the message until this time, on any stream. Any other
	// receiver, including Fetch and Consume of this package, gets the message at once. The time travels
	// in the header field Reprise-Not-Before.
	NotBefore time.Time
	// Increment is added to the counter on the subject, and may be negative. The stream needs
	// AllowMsgCounter, and the message must have no data and no expectation.
	Increment *big.Int

	// NoRetry fails at once where Config.PublishRetries would try again. PublishAsync
	// tries again only with Config.RetryAsync.
	NoRetry bool
}

// OutgoingMsg is a message to publish, with the arguments of [Client.Publish] as its fields.
type OutgoingMsg struct {
	Subject string
	Data    []byte
	// Options may be nil.
	Options *PublishOptions
}

// options returns a copy that the caller may change.
func (m *OutgoingMsg) options() PublishOptions {
	if m.Options == nil {
		return PublishOptions{}
	}
	return *m.Options
}

// Schedule has the server publish a copy of a message later. It replaces any schedule
// on the same subject. Set Target, and one of At, Every and Cron.
type Schedule struct {
	// Target is the subject of the copy: another subject of the same stream.
	Target string
	// At is the time at which one copy is published. The copy is never early. If the time has passed,
	// it is published at once.
	At time.Time
	// Every repeats the copy at this interval, rounded up to whole seconds.
	Every time.Duration
	// Cron repeats the copy by a pattern of six fields, or by a name such as "@hourly". TimeZone is the
	// IANA name of the pattern's time zone, or empty for UTC.
	Cron, TimeZone string
	// Source is a subject. If it is set, the server copies the last message on that subject in place of
	// this message.
	Source string
	// TTL is the TTL of each copy, as in PublishOptions.
	TTL time.Duration
	// Rollup makes each copy replace the earlier messages on Target.
	Rollup bool
}

// outgoing checks a publish and returns it ready to be queued.
func (c *Client) outgoing(ctx context.Context, subject string, data []byte, o *PublishOptions) (wire.Pub, error) {
	p := wire.Pub{Subject: subject, Data: data}
	// A stream would store a wildcard as a literal token, which no filter can then name.
	if err := wire.CheckSubject(subject); err != nil || o == nil {
		return p, err
	}
	header, err := o.header()
	if err != nil {
		return p, err
	}
	p.Header = header.String()
	if features := o.features(); features != nil {
		return p, c.checkFeatures(ctx, features...)
	}
	return p, nil
}

// features returns nil if the oldest supported server knows all that is set.
func (o *PublishOptions) features() []feature {
	if o.TTL == 0 && o.Schedule == nil && o.ExpectLastSubject == "" && o.Increment == nil {
		return nil
	}
	var s Schedule
	if o.Schedule != nil {
		s = *o.Schedule
	}
	return []feature{
		{"a message TTL", server211, o.TTL != 0},
		{"ExpectLastSubject", server211, o.ExpectLastSubject != ""},
		{"a counter", server212, o.Increment != nil},
		{"a message schedule", server212, o.Schedule != nil},
		{"a repeating, sourced or rolled-up schedule", server214, s.Every != 0 || s.Cron != "" || s.Source != "" || s.Rollup},
	}
}

func (o *PublishOptions) header() (msg.Header, error) {
	if o.ExpectLastSubject != "" && o.ExpectLastSubjectSeq == nil {
		return msg.Header{}, fmt.Errorf("%w: ExpectLastSubject needs ExpectLastSubjectSeq", ErrInvalidConfig)
	}
	var h msg.Header
	setText(&h, msgIDHeader, o.ID)
	setText(&h, "Nats-Expected-Stream", o.ExpectStream)
	setText(&h, "Nats-Expected-Last-Msg-Id", o.ExpectLastID)
	setSequence(&h, expectLastSeqHeader, o.ExpectLastSeq)
	setSequence(&h, expectLastSubjectSeqHeader, o.ExpectLastSubjectSeq)
	setText(&h, expectLastSubjectHeader, o.ExpectLastSubject)
	if err := setTTL(&h, "Nats-TTL", o.TTL); err != nil {
		return h, err
	}
	if err := setNotBefore(&h, o.NotBefore); err != nil {
		return h, err
	}
	if o.Increment != nil {
		h.Set(incrementHeader, fmt.Sprintf("%+d", o.Increment))
	}
	if o.Schedule != nil {
		if err := o.Schedule.setOn(&h); err != nil {
			return h, err
		}
	}
	h = prepend(h, o.Header)
	return h, h.Err()
}

// prepend merges two headers, with the fields of options first and in place of those in own that have
// the same key. The order matters: a 2.10 server looks only at the first place where a field's name
// occurs, even if that is inside another field.
func prepend(options, own msg.Header) msg.Header {
	switch {
	case options.Err() != nil:
		return options
	case own.Err() != nil || options.String() == "":
		return own
	case own.String() == "":
		return options
	}
	for key := range options.All() {
		own.Del(key)
	}
	// The other fields stay as they are, even those that Add would refuse.
	block := []byte(strings.TrimSuffix(options.String(), wire.CRLF))
	for key, value := range own.All() {
		block = wire.AppendField(block, key, value)
	}
	return msg.ParseHeader(string(append(block, wire.CRLF...)))
}

func (s *Schedule) setOn(h *msg.Header) error {
	var patterns []string
	if !s.At.IsZero() {
		patterns = append(patterns, "@at "+s.At.UTC().Format(time.RFC3339Nano))
	}
	if s.Every != 0 {
		patterns = append(patterns, "@every "+wholeSeconds(s.Every))
	}
	if s.Cron != "" {
		patterns = append(patterns, s.Cron)
	}
	if len(patterns) != 1 || s.Every < 0 {
		return fmt.Errorf("%w: a Schedule needs exactly one of At, a positive Every and Cron", ErrInvalidConfig)
	}
	if s.At.After(time.Unix(0, math.MaxInt64)) {
		return fmt.Errorf("%w: Schedule.At is after April 2262, where a server's time ends", ErrInvalidConfig)
	}
	if err := wire.CheckSubject(s.Target); err != nil {
		return fmt.Errorf("%w (Schedule.Target)", err)
	}
	h.Set(scheduleHeader, patterns[0])
	h.Set("Nats-Schedule-Target", s.Target)
	setText(h, "Nats-Schedule-Time-Zone", s.TimeZone)
	setText(h, "Nats-Schedule-Source", s.Source)
	if s.Rollup {
		h.Set("Nats-Schedule-Rollup", "sub")
	}
	return setTTL(h, "Nats-Schedule-TTL", s.TTL)
}

func setText(h *msg.Header, key, value string) {
	if value != "" {
		h.Set(key, value)
	}
}

func setSequence(h *msg.Header, key string, sequence *uint64) {
	if sequence != nil {
		h.Set(key, strconv.FormatUint(*sequence, 10))
	}
}

func setTTL(h *msg.Header, key string, ttl time.Duration) error {
	switch {
	case ttl == NeverExpire:
		h.Set(key, "never")
	case ttl < 0:
		return fmt.Errorf("%w: the TTL %v is negative", ErrInvalidConfig, ttl)
	case ttl > 0:
		h.Set(key, wholeSeconds(ttl))
	}
	return nil
}

// wholeSeconds formats d in seconds. It rounds up, since the server rounds down. It limits d to a
// century, since the server's times overflow in 2262 and an overflowed time is due at once.
func wholeSeconds(d time.Duration) string {
	const century = 100 * 365 * 24 * time.Hour
	return strconv.FormatInt(int64((min(d, century)-1)/time.Second+1), 10) + "s"
}
