package object

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bucket"
	"github.com/reprise-go/reprise/msg"
)

// A store is opened through the JetStream API, which an API prefix or a domain directs to one
// JetStream. But its chunks and infos are plain publishes, and those also reach any namesake: a
// store of the same name in the client's own account, or in a connected domain. So before a handle
// writes, it sends probes, which no stream stores, to find subjects that reach only its own store.

const (
	// probeGrace is how long to wait for a reply to a probe that usually gets none.
	probeGrace = 100 * time.Millisecond
	// probeTimeout is how long to wait for a reply that decides whether a write is refused.
	probeTimeout = 2 * time.Second
	// recheckAfter is how long the plain subjects are used before they are probed again.
	recheckAfter = time.Minute
)

// route is how a handle's writes reach its store.
type route struct {
	// prefix goes before each subject. It is empty, or the API prefix and a dot.
	prefix  string
	checked time.Time
	// localRefused says that the user may not look for a namesake in the connection's own JetStream.
	localRefused bool
}

// plainRoutes caches a connection's routes without a prefix, by routeKey, until they are due for a
// recheck. Finding a route takes probeGrace, which a program that opens the store for each put
// should not pay each time.
type plainRoutes struct{ sync.Map }

type routeKey struct{ apiPrefix, store string }

func (s *Store) plainRoutes() (*plainRoutes, routeKey) {
	return conn.Shared[plainRoutes]((*conn.Conn)(s.js.Conn())), routeKey{s.js.APIPrefix(), s.name}
}

// share offers a plain route that has just been found to the connection's other handles.
func (s *Store) share(r *route) *route {
	routes, key := s.plainRoutes()
	routes.Store(key, r)
	time.AfterFunc(recheckAfter, func() { routes.CompareAndDelete(key, r) })
	return r
}

// sharedRoute returns the route that another handle has found, unless there is now a local namesake.
func (s *Store) sharedRoute(ctx context.Context) *route {
	routes, key := s.plainRoutes()
	value, _ := routes.Load(key)
	r, _ := value.(*route)
	if r != nil && !r.localRefused {
		if namesake, _ := s.hasLocalNamesake(ctx); namesake {
			return nil
		}
	}
	return r
}

// publishSubject returns where to publish a message that is to be stored under subject.
func (s *Store) publishSubject(subject string) string {
	if r := s.route.Load(); r != nil {
		return r.prefix + subject
	}
	return subject
}

// checkRoute makes sure that the subjects from publishSubject reach no store but this one.
func (s *Store) checkRoute(ctx context.Context) error {
	if !s.isRemote() && s.stream.CachedInfo().Domain == "" && s.js.Conn().ServerInfo().Domain == "" {
		return nil
	}
	known := s.route.Load()
	switch {
	case known == nil:
		if shared := s.sharedRoute(ctx); shared != nil {
			s.route.CompareAndSwap(nil, shared)
			return nil
		}
	case known.prefix != "" || time.Since(known.checked) < recheckAfter:
		return nil
	case !s.severalAnswer(ctx):
		s.route.CompareAndSwap(known, &route{checked: time.Now()})
		return nil
	}
	// If another call has found a route meanwhile, that route is already in use and is kept.
	found, err := s.findRoute(ctx)
	s.route.CompareAndSwap(known, found)
	return err
}

// findRoute probes for subjects that reach only this store. It returns nil, nil if no store
// answers, as during an election. The write then fails with its own error.
func (s *Store) findRoute(ctx context.Context) (*route, error) {
	prefixed := &route{prefix: s.js.APIPrefix() + "."}
	// Servers do not map a store's subjects under a domain's prefix, so that is tried only as a last resort.
	isDomain := s.js.APIPrefix() == "$JS."+s.stream.CachedInfo().Domain+".API"
	if s.isRemote() && !isDomain && s.answers(ctx, prefixed.prefix, probeGrace) {
		return prefixed, nil
	}
	reached := s.answers(ctx, "", probeTimeout)
	namesake, localRefused := s.hasLocalNamesake(ctx)
	namesake = namesake || reached && s.severalAnswer(ctx)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case reached && !namesake:
		return s.share(&route{checked: time.Now(), localRefused: localRefused}), nil
	case s.isRemote() && s.answers(ctx, prefixed.prefix, probeTimeout):
		return prefixed, nil
	case !namesake:
		return nil, nil
	}
	remedy := "rename one of them"
	if s.isRemote() && !isDomain {
		remedy += fmt.Sprintf(`, or import "$O.%s.>" as "%s$O.%[1]s.>"`, s.name, prefixed.prefix)
	}
	return nil, fmt.Errorf("object: write to %s: %w: a store of the same name in another account or domain would get it: %s",
		s.name, jetstream.ErrWrongStream, remedy)
}

func (s *Store) isRemote() bool { return s.js.APIPrefix() != bucket.LocalAPIPrefix }

// probe returns a chunk that every stream refuses, because it expects a stream of another name.
func (s *Store) probe(prefix string) *msg.Msg {
	m := &msg.Msg{Subject: prefix + s.chunkSubject(reprise.NewID())}
	m.Header.Set("Nats-Expected-Stream", "no.stream")
	return m
}

// isFromStore reports whether the answer to a probe is from a store of this name.
func (s *Store) isFromStore(answer *msg.Msg) bool {
	var ack jetstream.PubAck
	return json.Unmarshal(answer.Data, &ack) == nil && ack.Stream == s.stream.Name()
}

// answers reports whether a store of this name listens under a prefix.
func (s *Store) answers(ctx context.Context, prefix string, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := s.js.Conn().RequestMsg(ctx, s.probe(prefix))
	return err == nil && s.isFromStore(answer)
}

// severalAnswer reports whether more than one store of this name listens on the plain subjects.
func (s *Store) severalAnswer(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	count := 0
	for answer, err := range s.js.Conn().RequestMany(ctx, s.probe(""), &reprise.RequestManyOptions{Stall: probeGrace}) {
		if err == nil && s.isFromStore(answer) {
			if count++; count > 1 {
				return true
			}
		}
	}
	return false
}

// hasLocalNamesake reports whether the connection's own JetStream has another store on these subjects.
func (s *Store) hasLocalNamesake(ctx context.Context) (has, refused bool) {
	if !s.isRemote() {
		return false, false
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	local, err := s.local.Stream(ctx, s.stream.Name())
	if err != nil || !listensFor(s.name, &local.CachedInfo().Config) {
		return false, errors.Is(err, reprise.ErrPermission)
	}
	// An API prefix can lead back to the connection's own JetStream, so check whether this is the
	// same stream.
	opened, err := s.stream.Info(ctx, nil)
	return err != nil || !opened.Created.Equal(local.CachedInfo().Created), false
}

// listensFor reports whether a stream stores what is published for a store.
func listensFor(store string, stream *jetstream.StreamConfig) bool {
	return slices.ContainsFunc(stream.Subjects, func(subject string) bool { return strings.HasPrefix(subject, "$O."+store+".") })
}
