package jetstream

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise-go/reprise/internal/wire"
)

// ListOptions narrow a list of streams.
type ListOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Subject is a filter. Only streams that store a subject it matches are listed.
	Subject string
}

func (o *ListOptions) subject() string {
	if o == nil {
		return ""
	}
	return o.Subject
}

// Streams yields the info of each stream, in order of name. o may be nil.
//
// Like every list of this package, it reads a page at a time, so it can miss a stream if another is
// deleted meanwhile. An error is always the last item. If some streams are offline, it yields what the
// server has and then [ErrListIncomplete].
func (c *Client) Streams(ctx context.Context, o *ListOptions) iter.Seq2[*StreamInfo, error] {
	l := listing{c, "STREAM.LIST", o.subject(), checkOptionalFilter(o.subject())}
	return list(ctx, l, func(info *StreamInfo) string { return info.Config.Name })
}

// StreamNames yields the name of each stream, offline or not, in order. o may be nil.
func (c *Client) StreamNames(ctx context.Context, o *ListOptions) iter.Seq2[string, error] {
	return listNames(ctx, listing{c, "STREAM.NAMES", o.subject(), checkOptionalFilter(o.subject())})
}

// StreamNameBySubject returns the name of the stream that stores a subject. It fails
// with [ErrStreamNotFound] if none does, and with [ErrSeveralStreams] if the subject
// has wildcards that match more than one.
func (c *Client) StreamNameBySubject(ctx context.Context, subject string) (string, error) {
	var found string
	for name, err := range listNames(ctx, listing{c, "STREAM.NAMES", subject, checkFilters(subject)}) {
		if err != nil {
			return "", err
		}
		if found != "" {
			return "", fmt.Errorf("%w %q, among them %q and %q", ErrSeveralStreams, subject, found, name)
		}
		found = name
	}
	if found == "" {
		return "", fmt.Errorf("%w: none stores %q", ErrStreamNotFound, subject)
	}
	return found, nil
}

// Consumers yields the info of each consumer of a stream, as [Client.Streams] does for streams.
func (c *Client) Consumers(ctx context.Context, stream string) iter.Seq2[*ConsumerInfo, error] {
	l := listing{c, "CONSUMER.LIST." + stream, "", wire.CheckName("stream", stream)}
	return func(yield func(*ConsumerInfo, error) bool) {
		for info, err := range list(ctx, l, func(info *ConsumerInfo) string { return info.Name }) {
			if err == nil {
				info.fillConfigName()
			}
			if !yield(info, err) {
				return
			}
		}
	}
}

// ConsumerNames yields the name of each consumer of a stream, offline or not, in order.
func (c *Client) ConsumerNames(ctx context.Context, stream string) iter.Seq2[string, error] {
	return listNames(ctx, listing{c, "CONSUMER.NAMES." + stream, "", wire.CheckName("stream", stream)})
}

// listing is a paged request.
type listing struct {
	client            *Client
	endpoint, subject string
	invalid           error // Why the request must not be sent.
}

type listRequest struct {
	Offset  int    `json:"offset"`
	Subject string `json:"subject,omitempty"`
}

type listPage[T any] struct {
	Total     int               `json:"total"`
	Limit     int               `json:"limit"`
	Streams   []T               `json:"streams"`
	Consumers []T               `json:"consumers"`
	Missing   []string          `json:"missing"`
	Offline   map[string]string `json:"offline"` // The reason, by name.
}

func listNames(ctx context.Context, l listing) iter.Seq2[string, error] {
	return list(ctx, l, func(name string) string { return name })
}

func list[T comparable](ctx context.Context, l listing, nameOf func(T) string) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		if l.invalid != nil {
			yield(none, l.invalid)
			return
		}
		// Pages overlap if entries are created meanwhile, or if some are offline.
		seen := map[string]bool{}
		absent := map[string]string{}
		for offset, more := 0, true; more; {
			page, err := callFor[listPage[T]](ctx, l.client, l.endpoint, listRequest{offset, l.subject})
			if err != nil {
				yield(none, err)
				return
			}
			for _, entry := range append(page.Streams, page.Consumers...) {
				if entry == none || seen[nameOf(entry)] {
					continue
				}
				seen[nameOf(entry)] = true
				if !yield(entry, nil) {
					return
				}
			}
			for _, name := range page.Missing {
				absent[name] = ""
			}
			maps.Copy(absent, page.Offline)
			offset += page.Limit
			more = page.Limit > 0 && offset < page.Total
		}
		if len(absent) > 0 {
			yield(none, incomplete(absent))
		}
	}
}

func incomplete(reasons map[string]string) error {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(reasons)) {
		entry := strconv.Quote(name)
		if reason := reasons[name]; reason != "" {
			entry += fmt.Sprintf(" (%q)", reason)
		}
		entries = append(entries, entry)
	}
	return fmt.Errorf("%w: no answer from %s", ErrListIncomplete, strings.Join(entries, ", "))
}
