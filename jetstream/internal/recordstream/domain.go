package recordstream

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

// Subjects cross a leaf node, so streams of the same name in two JetStream domains would
// both store every record. A stream in a domain therefore also listens on subjects that
// name the domain, and a transform stores what arrives there under the plain ones.

// probeInterval is how long the plain subjects are used after a probe of the domain's subjects has got
// no answer.
const probeInterval = time.Minute

// route is the prefix under which records are published.
type route struct {
	prefix string
	until  time.Time // Zero for ever.
}

// AddDomain adds the subjects of a JetStream domain to cfg, with their transform, and reports
// whether it has changed cfg. prefix is the prefix of cfg's plain subjects. The domain and the
// server's version are taken from sibling, the info of any stream in the same JetStream.
func AddDomain(cfg *jetstream.StreamConfig, prefix string, sibling *jetstream.StreamInfo) bool {
	// Before 2.12, a cluster may check a publish's expectations before it applies the transform.
	const server212 = 2
	level, _ := strconv.Atoi(sibling.Config.Metadata["_nats.level"])
	looksLikeMapping := strings.Contains(prefix, ".$") || strings.Contains(prefix, "{{")
	if sibling.Domain == "" || level < server212 || cfg.SubjectTransform != nil || looksLikeMapping {
		return false
	}
	scoped := envelope.InDomain(prefix, sibling.Domain) + ">"
	cfg.Subjects = append(slices.Clone(cfg.Subjects), scoped)
	cfg.SubjectTransform = &jetstream.SubjectTransform{Source: scoped, Destination: prefix + ">"}
	return true
}

// routeTo returns the subject to publish on, for a message that is to be stored under subject.
func (s *Stream) routeTo(ctx context.Context, subject string) (string, error) {
	info := s.CachedInfo()
	transform := info.Config.SubjectTransform
	if transform == nil || transform.Source != envelope.InDomain(s.prefix, info.Domain)+">" {
		return subject, nil
	}
	r := s.route.Load()
	if r == nil || !r.until.IsZero() && time.Now().After(r.until) {
		var err error
		if r, err = s.probe(ctx, strings.TrimSuffix(transform.Source, ">")); err != nil {
			return "", err
		}
		s.route.Store(r)
	}
	return r.prefix + subject[len(s.prefix):], nil
}

// probe finds out whether permissions and imports let a publish on the domain's subjects reach the
// stream. The test message expects a stream of another name, so it is refused and not stored.
func (s *Stream) probe(ctx context.Context, scoped string) (*route, error) {
	_, err := s.Client().Publish(ctx, scoped+"probe", nil, &jetstream.PublishOptions{ExpectStream: "none"})
	switch {
	case errors.Is(err, jetstream.ErrWrongStream):
		return &route{prefix: scoped}, nil
	case errors.Is(err, reprise.ErrPermission):
		return &route{prefix: s.prefix}, nil
	case errors.Is(err, jetstream.ErrNoStreamResponse), errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		// A stream that is gone or has no leader does not answer either.
		if _, err := s.Info(ctx, nil); err != nil {
			return nil, errors.Join(jetstream.ErrNoStreamResponse, err)
		}
		return &route{prefix: s.prefix, until: time.Now().Add(probeInterval)}, nil
	}
	return nil, cmp.Or(err, jetstream.ErrInvalidReply)
}
