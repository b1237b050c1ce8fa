package jetstream

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
)

// directPageBytes bounds one answer, which the server sends with no flow control.
const directPageBytes = 4 << 20

// The statuses that answer a batched get.
const (
	statusEndOfBatch = 204
	statusNotFound   = 404
	statusBadRequest = 408
)

// directRequest is a batched get of ADR-31.
type directRequest struct {
	getRequest
	StartTime time.Time `json:"start_time,omitzero"`
	MultiLast []string  `json:"multi_last,omitempty"`
	UpToSeq   uint64    `json:"up_to_seq,omitempty"`
	UpToTime  time.Time `json:"up_to_time,omitzero"`
	Batch     int       `json:"batch,omitempty"`
	MaxBytes  int       `json:"max_bytes"`
}

// withinServerTime limits t to the times that a server can hold in an int64 of nanoseconds. A zero t
// stays zero.
func withinServerTime(t time.Time) time.Time {
	switch first, last := time.Unix(0, 1), time.Unix(0, math.MaxInt64); {
	case t.IsZero():
	case t.Before(first):
		t = first
	case t.After(last):
		t = last
	}
	return t.UTC()
}

var errNoBatchedGet = fmt.Errorf("%w: a batched get needs nats-server %s or later", ErrUnsupported, server211.version)

// getPage sends one batched get, and returns the whole answer.
func (s *Stream) getPage(ctx context.Context, request *directRequest, refuseMirror bool) (*directPage, error) {
	if err := s.client.engine().NeedHeaders(); err != nil {
		return nil, err
	}
	cfg, err := s.configWith(ctx, func(cfg *StreamConfig) bool { return cfg.AllowDirect })
	if err != nil {
		return nil, err
	}
	if !cfg.AllowDirect {
		return nil, fmt.Errorf("%w: a batched get needs a stream with AllowDirect", ErrUnsupported)
	}
	body, _ := encodeJSON(request) // Strings, integers and times within a server's range always encode.
	get := &msg.Msg{Subject: s.client.prefix + ".DIRECT.GET." + s.name, Data: body}
	page := new(directPage)
	if refuseMirror {
		page.onlyFrom = s.name
	}

	ctx, cancel := s.client.withTimeout(ctx)
	defer cancel()
	for reply, err := range s.client.nc.RequestMany(ctx, get, nil) {
		if err == nil {
			err = page.add(reply)
		}
		if err != nil {
			return nil, fmt.Errorf("jetstream: request to %s: %w", get.Subject, err)
		}
		if page.ended {
			return page, nil
		}
	}
	return nil, fmt.Errorf("jetstream: request to %s: %w", get.Subject, cmp.Or(ctx.Err(), reprise.ErrClosed))
}

// directPage collects the answers to a batched get. Each names the sequence of the one
// before it, which shows whether any has been lost on the way.
type directPage struct {
	// onlyFrom is the one stream that may answer, or "" for any.
	onlyFrom string

	msgs []*StoredMsg
	last uint64
	// bytes is at least what the server counts against the request's limit.
	bytes int
	// pending is how many matches the server has counted after the last message.
	pending int
	// upTo is the sequence as of which the server has chosen the last messages of subjects.
	upTo uint64

	ended bool
	// interrupted says that the answer ended with a 404 other than "No Results": the server may have
	// selected a message and then not found it.
	interrupted bool
}

func (p *directPage) add(reply *msg.Msg) error {
	if code, description := reply.Header.Status(); !strings.Contains(reply.Header.String(), serverFields) {
		switch code {
		case statusEndOfBatch:
			p.ended = true
			p.upTo, _ = strconv.ParseUint(reply.Header.Get("Nats-UpTo-Sequence"), 10, 64)
			return p.checkFollows(reply.Header.Get("Nats-Last-Sequence"))
		case statusNotFound:
			p.ended, p.interrupted = true, description != "No Results"
			return nil
		case statusBadRequest:
			if description == "Empty Request" { // An older server knows none of the request's fields.
				return errNoBatchedGet
			}
		}
	}
	m, from, err := parseDirect(reply)
	switch {
	case err != nil:
		return err
	case from.previous == "": // An older server takes the request for a plain get.
		return errNoBatchedGet
	case p.onlyFrom != "" && from.stream != p.onlyFrom:
		return fmt.Errorf("%w: the mirror %q has answered", ErrWrongStream, from.stream)
	}
	err = p.checkFollows(from.previous)
	p.msgs, p.last = append(p.msgs, m), m.Sequence
	p.bytes += len(m.Subject) + len(reply.Header.String()) + len(m.Data)
	p.pending, _ = strconv.Atoi(from.pending)
	return err
}

func (p *directPage) checkFollows(previous string) error {
	if sequence, err := strconv.ParseUint(previous, 10, 64); err != nil || sequence != p.last {
		return fmt.Errorf("%w to a batched get: the messages after sequence %d are missing", ErrInvalidReply, p.last)
	}
	return nil
}
