// Package jstest makes JetStream messages for the unit tests of a handler. The messages need no
// server. They check their acks as real messages do, allowing only one final ack, and a [Recorder]
// keeps the acks for the test to inspect.
//
// A worker's Try method also accepts these messages, so you can test a mux or a batch handler
// together with the worker's config.
package jstest

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
)

// Delivery describes a message. The zero value is the first delivery of an empty one.
type Delivery struct {
	// Subject is the message's subject. The default is "test".
	Subject string
	Header  msg.Header
	Data    []byte
	// Metadata gets defaults for these fields if they are zero: the stream is "TEST", the consumer
	// is "test", NumDelivered and the sequences are 1, and Timestamp is now.
	Metadata msg.Metadata
}

// Ack is an ack that a message has sent.
type Ack struct {
	Kind ack.Kind
	// Delay is the delay of a NAK, or 0.
	Delay time.Duration
	// Reason is the reason of a TERM, or empty.
	Reason string
}

// Recorder holds the acks of one message. It is safe for many goroutines.
type Recorder struct {
	mu      sync.Mutex
	acks    []Ack
	failure error
}

// NewMsg returns a message, and the recorder of its acks. An ack that waits for the server's
// confirmation gets it at once.
func NewMsg(d Delivery) (*jetstream.Msg, *Recorder) {
	r := new(Recorder)
	p := (*publisher)(r)
	// Neither call can fail on these constants.
	bridge, _ := jetstream.NewBridge(p, &jetstream.BridgeConfig{NakPacing: -1, Request: p.request})
	m, _ := bridge.Wrap("test", "$JS.ACK.TEST.test.1.1.1.1.0", nil, nil)

	md := d.Metadata
	md.Stream, md.Consumer = cmp.Or(md.Stream, "TEST"), cmp.Or(md.Consumer, "test")
	md.NumDelivered, md.StreamSeq, md.ConsumerSeq = max(md.NumDelivered, 1), max(md.StreamSeq, 1), max(md.ConsumerSeq, 1)
	if md.Timestamp.IsZero() {
		md.Timestamp = time.Now()
	}
	return m.With(&msg.Msg{Subject: cmp.Or(d.Subject, "test"), Header: d.Header, Data: d.Data}, md), r
}

// NewBatch returns a message for each delivery, and their recorders. A sequence that is zero
// defaults to the message's position in the batch, counted from 1.
func NewBatch(deliveries ...Delivery) ([]*jetstream.Msg, []*Recorder) {
	msgs, recorders := make([]*jetstream.Msg, len(deliveries)), make([]*Recorder, len(deliveries))
	for i, d := range deliveries {
		d.Metadata.StreamSeq, d.Metadata.ConsumerSeq = cmp.Or(d.Metadata.StreamSeq, uint64(i+1)), cmp.Or(d.Metadata.ConsumerSeq, uint64(i+1))
		msgs[i], recorders[i] = NewMsg(d)
	}
	return msgs, recorders
}

// Acks returns the acks so far, in order. It leaves out acks that failed.
func (r *Recorder) Acks() []Ack {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.acks)
}

// Final returns the ack that settled the message, or the zero Ack if none has.
func (r *Recorder) Final() Ack {
	if acks := r.Acks(); len(acks) > 0 && acks[len(acks)-1].Kind.Final() {
		return acks[len(acks)-1]
	}
	return Ack{}
}

// Fail makes the message's later acks fail with err. Fail(nil) makes them succeed again.
func (r *Recorder) Fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure = err
}

// publisher gives a Recorder the methods that a jetstream.Bridge needs, without exporting them.
type publisher Recorder

func (p *publisher) request(_ context.Context, subject string, body []byte) error {
	return p.Publish(subject, body)
}

func (p *publisher) Publish(_ string, body []byte) error {
	a, err := parseAck(string(body))
	p.mu.Lock()
	defer p.mu.Unlock()
	if err = cmp.Or(p.failure, err); err == nil {
		p.acks = append(p.acks, a)
	}
	return err
}

func parseAck(body string) (Ack, error) {
	switch word, rest, _ := strings.Cut(body, " "); word {
	case ack.Ack.String():
		return Ack{Kind: ack.Ack}, nil
	case ack.Progress.String():
		return Ack{Kind: ack.Progress}, nil
	case ack.Term.String():
		return Ack{Kind: ack.Term, Reason: rest}, nil
	default:
		var nak struct{ Delay time.Duration }
		err := json.Unmarshal([]byte(cmp.Or(rest, "{}")), &nak)
		return Ack{Kind: ack.Nak, Delay: nak.Delay}, err
	}
}
