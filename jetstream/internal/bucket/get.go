package bucket

import (
	"context"
	"errors"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/leaf"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

// Getter gets single messages of a store. It is safe for many goroutines.
//
// The server has two kinds of get, and neither is enough alone. A direct get may be answered by a
// replica that lags, or by a mirror that lacks the subject. A get from the leader is answered in
// base64, which can exceed max_payload and so break the link of a leaf node. Where neither is safe,
// the Getter reads the message through a temporary consumer.
type Getter struct {
	stream *jetstream.Stream
	// These remember which optional requests the user has no permission for.
	leaderRefusal, directRefusal, infoRefusal, consumerRefusal refusal
	// leaderSilence holds for a while after the leader has failed to confirm a "not found" in time.
	leaderSilence interval
	// unmirrored holds for a moment after the stream was seen to have no mirror.
	unmirrored interval
}

// NewGetter returns the getter of a store's stream.
func NewGetter(stream *jetstream.Stream) *Getter { return &Getter{stream: stream} }

// Stream returns the stream that the getter reads.
func (g *Getter) Stream() *jetstream.Stream { return g.stream }

// Query selects the message with a given sequence on a subject. Sequence 0 selects the subject's
// last message.
type Query struct {
	Subject  string
	Sequence uint64
}

var fromLeader = &jetstream.GetOptions{Leader: true}

// FromAny returns a message from any replica or mirror. A mirror that filters or transforms
// subjects answers "not found" for messages that exist, and that answer does not say who sent it.
// So a "not found" is confirmed with the stream itself, unless the stream is known to have no
// mirror.
func (g *Getter) FromAny(ctx context.Context, q Query) (*jetstream.StoredMsg, error) {
	if !g.allowsDirect() {
		if !g.leaderGetIsSafe() {
			if m, err := g.throughConsumer(ctx, q); !noConsumerAllowed(err) {
				return m, err
			}
		}
		return g.get(ctx, q, fromLeader)
	}
	m, miss := g.get(ctx, q, nil)
	if !errors.Is(miss, jetstream.ErrMsgNotFound) || g.leaderSilence.holds() {
		return m, miss
	}
	asked := time.Now()
	brief, cancel := boundOptional(ctx)
	defer cancel()
	if g.hasNoMirror(brief) {
		return nil, miss
	}
	m, err := g.confirm(brief, q)
	if err == nil || ctx.Err() != nil {
		return m, err
	}
	// There may be no leader, while replicas and mirrors still serve reads. The next misses should
	// not each wait for the timeout.
	if errors.Is(err, context.DeadlineExceeded) {
		g.leaderSilence.begin(2 * time.Since(asked))
	}
	return nil, miss
}

// hasNoMirror reports whether a replicated stream is known to have no mirror. This saves its leader
// from confirming every miss. Only in a cluster does a stream's info list the mirrors.
func (g *Getter) hasNoMirror(ctx context.Context) bool {
	const trustedFor = 100 * time.Millisecond
	if g.unmirrored.holds() {
		return true
	}
	unmirrored := func(info *jetstream.StreamInfo) bool { return info.Config.Replicas > 1 && len(info.Alternates) == 0 }
	if !unmirrored(g.stream.CachedInfo()) {
		return false
	}
	info, err := unlessRefused(&g.infoRefusal, func() (*jetstream.StreamInfo, error) { return g.stream.Info(ctx, nil) })
	if err != nil || !unmirrored(info) {
		return false
	}
	g.unmirrored.begin(trustedFor)
	return true
}

// confirm gets a message from the stream itself, and not from a mirror.
func (g *Getter) confirm(ctx context.Context, q Query) (*jetstream.StoredMsg, error) {
	if g.leaderGetIsSafe() {
		if m, asked, err := g.askLeader(ctx, q); asked {
			return m, err
		}
	}
	return g.throughConsumer(ctx, q)
}

// AtRevision returns the last message on a subject, for a caller that has just learnt its sequence
// from the leader. The result can be an earlier message only if the user is not allowed to ask the
// leader.
func (g *Getter) AtRevision(ctx context.Context, subject string, sequence uint64) (*jetstream.StoredMsg, error) {
	q := Query{Subject: subject}
	if g.leaderGetIsSafe() {
		return g.fromLeaderOrAny(ctx, q)
	}
	if g.allowsDirect() {
		if m, err := g.tryDirect(ctx, q); err == nil && m.Sequence >= sequence {
			return m, nil
		}
	}
	if m, err := g.throughConsumer(ctx, q); !noConsumerAllowed(err) {
		return m, err
	}
	if g.directRefusal.holds() {
		return g.fromLeaderOrAny(ctx, q)
	}
	return g.get(ctx, q, nil)
}

// tryDirect makes a direct get for a caller that has a fallback. It remembers a refused permission.
func (g *Getter) tryDirect(ctx context.Context, q Query) (*jetstream.StoredMsg, error) {
	return unlessRefused(&g.directRefusal, func() (*jetstream.StoredMsg, error) { return g.get(ctx, q, nil) })
}

// Latest returns the last message on a subject, from the leader. It is meant for messages that are
// nearly always small. Any replica may answer instead in two cases: the message is too large for
// the leader's reply to cross a leaf node, or the user may only make direct gets.
func (g *Getter) Latest(ctx context.Context, subject string) (*jetstream.StoredMsg, error) {
	q := Query{Subject: subject}
	if !g.leaderGetIsSafe() && g.allowsDirect() {
		if m, err := g.tryDirect(ctx, q); err == nil && !g.FitsInAnswer(len(m.Data)) {
			return m, nil
		}
	}
	return g.fromLeaderOrAny(ctx, q)
}

func (g *Getter) fromLeaderOrAny(ctx context.Context, q Query) (*jetstream.StoredMsg, error) {
	if m, asked, err := g.askLeader(ctx, q); asked {
		return m, err
	}
	return g.FromAny(ctx, q)
}

// askLeader gets a message from the leader. asked is false if the user lacks the permission, or the
// account lacks the import.
func (g *Getter) askLeader(ctx context.Context, q Query) (m *jetstream.StoredMsg, asked bool, err error) {
	m, err = unlessRefused(&g.leaderRefusal, func() (*jetstream.StoredMsg, error) { return g.get(ctx, q, fromLeader) })
	return m, !startup.IsForbidden(err), err
}

func (g *Getter) get(ctx context.Context, q Query, o *jetstream.GetOptions) (*jetstream.StoredMsg, error) {
	if q.Sequence == 0 {
		return g.stream.GetLastMsg(ctx, q.Subject, o)
	}
	m, err := g.stream.GetMsg(ctx, q.Sequence, o)
	if err == nil && m.Subject != q.Subject {
		return nil, jetstream.ErrMsgNotFound
	}
	return m, err
}

// throughConsumer gets a message through a temporary consumer. A delivery is no larger than the
// publish was, so it crosses a leaf node.
func (g *Getter) throughConsumer(ctx context.Context, q Query) (*jetstream.StoredMsg, error) {
	return unlessRefused(&g.consumerRefusal, func() (*jetstream.StoredMsg, error) { return g.consumeOne(ctx, q) })
}

// consumeOne does the work of throughConsumer. A consumer takes several requests, so it first asks
// the leader whether there is any such message.
func (g *Getter) consumeOne(ctx context.Context, q Query) (*jetstream.StoredMsg, error) {
	js := g.stream.Client()
	ctx, cancel := Bound(ctx, js)
	defer cancel()
	info, err := g.stream.Info(ctx, &jetstream.StreamInfoOptions{Subjects: q.Subject})
	if err != nil {
		return nil, err
	}
	if info.State.Subjects[q.Subject] == 0 || q.Sequence > info.State.LastSeq {
		return nil, jetstream.ErrMsgNotFound
	}
	o := &jetstream.OrderedOptions{FilterSubjects: []string{q.Subject}, DeliverPolicy: jetstream.DeliverLast, MaxMessages: 1}
	if q.Sequence != 0 {
		o.DeliverPolicy, o.OptStartSeq = jetstream.DeliverByStartSeq, q.Sequence
	}
	consumer, err := js.OrderedConsumer(ctx, g.stream.Name(), o)
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	m, err := consumer.NextInitial(ctx)
	if err != nil {
		return nil, err
	}
	if m == nil || q.Sequence != 0 && m.Metadata().StreamSeq != q.Sequence {
		return nil, jetstream.ErrMsgNotFound
	}
	at, own := m.Metadata(), m.Clone()
	return &jetstream.StoredMsg{Subject: q.Subject, Sequence: at.StreamSeq, Header: own.Header, Data: own.Data, Time: at.Timestamp.UTC()}, nil
}

func noConsumerAllowed(err error) bool {
	return startup.IsForbidden(err) || errors.Is(err, jetstream.ErrMaxConsumers) || errors.Is(err, reprise.ErrDraining)
}

func (g *Getter) allowsDirect() bool { return g.stream.CachedInfo().Config.AllowDirect }

// leaderGetIsSafe reports whether the leader's reply to a get is certain to reach us, whatever the
// size of the message.
func (g *Getter) leaderGetIsSafe() bool {
	limit := g.stream.CachedInfo().Config.MaxMsgSize
	return limit > 0 && g.FitsInAnswer(int(limit)) || leaf.IsLocal(g.stream)
}

// FitsInAnswer reports whether the reply to either kind of get is certain to reach us, for a
// message of the given size.
func (g *Getter) FitsInAnswer(size int) bool {
	const envelope = 5 << 10 // The longest subject, and the JSON or the header fields around it.
	return size <= (leaf.MaxPayload(g.stream.Client())-envelope)/4*3 || leaf.IsLocal(g.stream)
}
