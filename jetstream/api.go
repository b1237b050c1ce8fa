package jetstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

// call sends body as JSON to an endpoint of the API, such as "STREAM.INFO.ORDERS",
// and decodes the answer into result. Either may be nil. A refusal is an *APIError.
func (c *Client) call(ctx context.Context, endpoint string, body, result any) error {
	reply, err := c.request(ctx, endpoint, body)
	if err != nil {
		return err
	}
	return decodeReply(reply.Subject, reply.Data, result)
}

// decodeReply reads the answer to a request on subject into result, which may be nil.
func decodeReply(subject string, data []byte, result any) error {
	var outcome struct {
		Error *APIError `json:"error"`
	}
	err := json.Unmarshal(data, &outcome)
	if err == nil && outcome.Error != nil {
		return outcome.Error
	}
	if err == nil && result != nil {
		err = json.Unmarshal(data, result)
	}
	if err != nil {
		return fmt.Errorf("%w to %s: %w", ErrInvalidReply, subject, err)
	}
	return nil
}

// request is like call, but returns the reply undecoded. It sets the reply's Subject to that of the
// request, for use in errors.
func (c *Client) request(ctx context.Context, endpoint string, body any) (*msg.Msg, error) {
	data, err := encodeJSON(body)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidConfig, err)
	}
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()

	subject := c.prefix + "." + endpoint
	reply, err := c.nc.Request(ctx, subject, data)
	switch {
	case errors.Is(err, reprise.ErrNoResponders):
		return nil, fmt.Errorf("%w, or cannot be reached at %s: %w", ErrNotEnabled, c.prefix, err)
	case err != nil:
		return nil, fmt.Errorf("jetstream: request to %s: %w", subject, err)
	}
	reply.Subject = subject
	return reply, nil
}

// withTimeout gives ctx the client's timeout unless it has a deadline.
func (c *Client) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, c.timeout)
}

// encodeJSON is json.Marshal without HTML escaping, so that the ">" of a filter stays readable. It
// returns nil for a nil v.
func encodeJSON(v any) ([]byte, error) {
	if v == nil {
		return nil, nil
	}
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), err
}

// checkFilters checks filters that travel in JSON, which would turn bytes that
// are not UTF-8 into another subject.
func checkFilters(filters ...string) error {
	for _, filter := range filters {
		if err := wire.CheckFilter(filter); err != nil {
			return err
		}
		if !utf8.ValidString(filter) {
			return fmt.Errorf("%w %q: it is not UTF-8", reprise.ErrInvalidSubject, filter)
		}
	}
	return nil
}

// checkOptionalFilter is checkFilters for a filter whose absence selects everything.
func checkOptionalFilter(filter string) error {
	if filter == "" {
		return nil
	}
	return checkFilters(filter)
}

// callFor is like call, but decodes the answer into a new T.
func callFor[T any](ctx context.Context, c *Client, endpoint string, body any) (*T, error) {
	result := new(T)
	if err := c.call(ctx, endpoint, body, result); err != nil {
		return nil, err
	}
	return result, nil
}

// errNoInfo reports JSON that is neither a refusal nor what was asked for, as
// comes from a service that merely shares the API's prefix.
func errNoInfo(endpoint string) error {
	return fmt.Errorf("%w to %s: it holds neither a result nor an error", ErrInvalidReply, endpoint)
}
