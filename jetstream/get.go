package jetstream

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

// StoredMsg is a message as its stream holds it. It is no delivery, and takes no ack.
type StoredMsg struct {
	Subject  string
	Sequence uint64
	Header   msg.Header
	Data     []byte
	// Time is when the stream stored it.
	Time time.Time
}

// GetOptions say who may answer a get. By default any replica or mirror may, if
// the stream has AllowDirect, and so the answer can miss the latest writes.
type GetOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Leader insists on the answer of the stream's leader.
	Leader bool
}

// GetMsg returns the message of a sequence, or fails with [ErrMsgNotFound]. o may be nil.
func (s *Stream) GetMsg(ctx context.Context, seq uint64, o *GetOptions) (*StoredMsg, error) {
	if seq == 0 {
		return nil, errSequenceZero
	}
	return s.get(ctx, getRequest{Seq: seq}, o)
}

// GetLastMsg returns the newest message that matches a filter, or fails with
// [ErrMsgNotFound]. o may be nil.
func (s *Stream) GetLastMsg(ctx context.Context, filter string, o *GetOptions) (*StoredMsg, error) {
	if err := checkFilters(filter); err != nil {
		return nil, err
	}
	return s.get(ctx, getRequest{Last: filter}, o)
}

// GetNextMsg returns the first message that matches a filter and has the sequence
// from or a later one, or fails with [ErrMsgNotFound]. o may be nil.
func (s *Stream) GetNextMsg(ctx context.Context, filter string, from uint64, o *GetOptions) (*StoredMsg, error) {
	if err := checkFilters(filter); err != nil {
		return nil, err
	}
	return s.get(ctx, getRequest{Seq: from, Next: filter}, o)
}

type getRequest struct {
	Seq  uint64 `json:"seq,omitempty"`
	Last string `json:"last_by_subj,omitempty"`
	Next string `json:"next_by_subj,omitempty"`
}

func (s *Stream) get(ctx context.Context, request getRequest, o *GetOptions) (*StoredMsg, error) {
	if (o == nil || !o.Leader) && s.CachedInfo().Config.AllowDirect {
		// If no replica answers the direct get, ask the leader. It returns the message, or an error
		// that says what became of the stream.
		if m, err := s.getDirect(ctx, request); !errors.Is(err, reprise.ErrNoResponders) {
			return m, err
		}
	}
	return s.client.getFromLeader(ctx, s.name, request)
}

func (c *Client) getFromLeader(ctx context.Context, stream string, request getRequest) (*StoredMsg, error) {
	var result struct {
		Message *struct {
			Subject string    `json:"subject"`
			Seq     uint64    `json:"seq"`
			Header  []byte    `json:"hdrs"`
			Data    []byte    `json:"data"`
			Time    time.Time `json:"time"`
		} `json:"message"`
	}
	endpoint := "STREAM.MSG.GET." + stream
	if err := c.call(ctx, endpoint, request, &result); err != nil {
		return nil, err
	}
	m := result.Message
	if m == nil {
		return nil, errNoInfo(endpoint)
	}
	return &StoredMsg{Subject: m.Subject, Sequence: m.Seq, Header: msg.ParseHeader(string(m.Header)), Data: m.Data, Time: m.Time}, nil
}

func (s *Stream) getDirect(ctx context.Context, request getRequest) (*StoredMsg, error) {
	if err := s.client.engine().NeedHeaders(); err != nil {
		return nil, err
	}
	endpoint, body := "DIRECT.GET."+s.name, any(request)
	if request.Last != "" {
		// The filter goes into the request's subject, where permissions can restrict which subjects a
		// user reads.
		endpoint, body = endpoint+"."+request.Last, nil
	}
	reply, err := s.client.request(ctx, endpoint, body)
	if err != nil {
		return nil, err
	}
	m, _, err := parseDirect(reply)
	return m, err
}

// serverFields starts the fields that the server appends to a message's own in the answer to a direct get.
const serverFields = wire.CRLF + "Nats-Stream:"

// directSource is where the answer to a direct get comes from.
type directSource struct {
	// stream is the stream that has answered, which may be a mirror.
	stream string
	// In a batched get, previous is the sequence of the preceding message, and pending counts the
	// matching messages after this one.
	previous, pending string
}

// parseDirect reads the answer to a direct get. The message may have fields with the
// same keys as the server's, if it was republished.
func parseDirect(reply *msg.Msg) (_ *StoredMsg, from directSource, _ error) {
	block := reply.Header.String()
	cut := strings.LastIndex(block, serverFields)
	if cut < 0 {
		code, description := reply.Header.Status()
		switch code {
		case 404:
			return nil, from, ErrMsgNotFound
		case 413:
			return nil, from, ErrTooManySubjects
		case 429:
			return nil, from, ErrTooManyRequests
		}
		return nil, from, fmt.Errorf("%w to a direct get: status %d %q", ErrInvalidReply, code, description)
	}
	own, added := block[:cut+len(wire.CRLF)], block[cut:]
	var seq, stored string
	m := &StoredMsg{Data: reply.Data}
	for line := range strings.SplitSeq(added, wire.CRLF) {
		switch key, value, _ := strings.Cut(line, ": "); key {
		case "Nats-Stream":
			from.stream = value
		case "Nats-Subject":
			m.Subject = value
		case "Nats-Sequence":
			seq = value
		case "Nats-Time-Stamp":
			stored = value
		case "Nats-Last-Sequence":
			from.previous = value
		case "Nats-Num-Pending":
			from.pending = value
		}
	}
	if own != wire.HeaderStart {
		m.Header = msg.ParseHeader(own + wire.CRLF)
	}
	var seqErr, timeErr error
	m.Sequence, seqErr = strconv.ParseUint(seq, 10, 64)
	m.Time, timeErr = time.Parse(time.RFC3339Nano, stored)
	if err := errors.Join(seqErr, timeErr); err != nil {
		return nil, from, fmt.Errorf("%w to a direct get: %w", ErrInvalidReply, err)
	}
	return m, from, nil
}
