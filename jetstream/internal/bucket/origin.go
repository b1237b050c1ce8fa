package bucket

import (
	"context"
	"sync/atomic"

	"github.com/reprise-go/reprise/jetstream"
)

// openSource opens the stream that a mirror or a source names, in its own domain or account.
func openSource(ctx context.Context, js *jetstream.Client, source *jetstream.StreamSource) (*jetstream.Stream, error) {
	if source.External != nil && source.External.APIPrefix != "" {
		var err error
		if js, err = jetstream.New(js.Conn(), &jetstream.Config{APIPrefix: source.External.APIPrefix, Timeout: js.Timeout()}); err != nil {
			return nil, err
		}
	}
	return js.Stream(ctx, source.Name)
}

// Origin is the stream that a mirror copies. It is opened only at its first use, because a mirror
// must serve reads even while its origin is unreachable. The zero value is ready to use.
type Origin struct {
	getter  atomic.Pointer[Getter]
	refusal refusal
}

// Of returns the getter of a mirror's origin. It returns mirror itself if that stream is not a
// mirror, or if the origin cannot be opened, as for lack of permission.
func (o *Origin) Of(ctx context.Context, mirror *Getter) *Getter {
	source := mirror.stream.CachedInfo().Config.Mirror
	if source == nil {
		return mirror
	}
	if origin := o.getter.Load(); origin != nil {
		return origin
	}
	ctx, cancel := boundOptional(ctx)
	defer cancel()
	stream, err := unlessRefused(&o.refusal, func() (*jetstream.Stream, error) { return openSource(ctx, mirror.stream.Client(), source) })
	if err != nil {
		return mirror
	}
	o.getter.CompareAndSwap(nil, NewGetter(stream))
	return o.getter.Load()
}
