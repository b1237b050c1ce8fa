package bucket

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/reprise-go/reprise/jetstream"
)

// List yields the result of describe for each store of a kind, sorted by name.
func List[T any](ctx context.Context, js *jetstream.Client, k *Kind, describe func(string, *jetstream.StreamInfo) T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for info, err := range streams(ctx, js, k.StreamPrefix) {
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			name, ok := strings.CutPrefix(info.Config.Name, k.StreamPrefix)
			if ok && IsName(name) && k.Fits(name, &info.Config) && !yield(describe(name, info), nil) {
				return
			}
		}
	}
}

// streams yields the streams whose names have a prefix, and possibly others. It cannot filter by
// subject, because mirrors have no subjects.
func streams(ctx context.Context, js *jetstream.Client, prefix string) iter.Seq2[*jetstream.StreamInfo, error] {
	// A page of the server's list has 256 infos, and can exceed the max_payload of a leaf node.
	if mayBeRemote := js.APIPrefix() != LocalAPIPrefix || !js.Conn().ServerInfo().JetStream; mayBeRemote {
		if infos, ok := readEach(ctx, js, prefix); ok {
			return func(yield func(*jetstream.StreamInfo, error) bool) {
				for _, info := range infos {
					if !yield(info, nil) {
						return
					}
				}
			}
		}
	}
	return js.Streams(ctx, nil)
}

// readEach reads the infos of the streams with a prefix, with one request for each. It reports
// false if any request fails, and the caller then uses the server's list. That needs different
// permissions, and reports the streams that are offline.
func readEach(ctx context.Context, js *jetstream.Client, prefix string) (infos []*jetstream.StreamInfo, ok bool) {
	const atOnce = 32
	var names []string
	for name, err := range js.StreamNames(ctx, nil) {
		if err != nil {
			return nil, false
		}
		if strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	for batch := range slices.Chunk(names, atOnce) {
		opened, errs := Each(batch, func(name string) (*jetstream.Stream, error) { return js.Stream(ctx, name) })
		for i, err := range errs {
			if err == nil {
				infos = append(infos, opened[i].CachedInfo())
			} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
				return nil, false
			}
		}
	}
	return infos, true
}
