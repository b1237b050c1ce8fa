package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bulk"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

// sourceStream is what a republish knows of the stream that it publishes to.
type sourceStream struct {
	stream *jetstream.Stream // nil if it is gone, or if the user may not read its info.
	gone   bool
}

// checkRepublish refuses a letter whose copy would be stored under another subject, or nowhere.
func (r *replay) checkRepublish(ctx context.Context, e *entry) error {
	store, subject := r.queue.store, e.record.Subject
	if r.source == nil {
		stream, err := store.Client().Stream(ctx, store.Source())
		if err != nil && !startup.IsNotFound(err) && !startup.IsForbidden(err) {
			return fmt.Errorf("deadletter: read the stream %q: %w", store.Source(), err)
		}
		r.source = &sourceStream{stream, startup.IsNotFound(err)}
	}
	refuse := func(why string, cause error) error {
		return bulk.PassOver(fmt.Errorf("deadletter: letter %d cannot be republished on %q, since the stream %q %s: %w", e.id, subject, store.Source(), why, cause))
	}
	if r.source.gone {
		return refuse("is gone", jetstream.ErrWrongStream)
	} else if r.source.stream == nil {
		return nil
	}
	cfg := &r.source.stream.CachedInfo().Config
	switch {
	case !slices.ContainsFunc(cfg.Subjects, func(filter string) bool { return wire.Covers(filter, subject) }):
		return refuse("does not listen on that subject", jetstream.ErrWrongStream)
	case !keepsSubject(cfg.SubjectTransform, subject):
		return refuse("would transform that subject once more; replay it to its consumer instead", jetstream.ErrWrongStream)
	case cfg.Retention != jetstream.InterestPolicy:
		return nil
	}
	to, err := r.destination(ctx, e.record.Origin.Consumer)
	if err == nil && to.gone {
		return refuse("keeps a message only for its consumers, and the letter's has been deleted", jetstream.ErrConsumerNotFound)
	}
	return err
}

// keepsSubject reports whether a transform is known to leave a subject as it is. Of the
// server's mapping functions it knows only the one that copies a wildcard's token.
func keepsSubject(t *jetstream.SubjectTransform, subject string) bool {
	if t == nil || !wire.Covers(cmp.Or(t.Source, ">"), subject) {
		return true
	}
	tokens, values := strings.Split(subject, "."), make(map[string]string)
	wildcards := 0
	for i, token := range strings.Split(cmp.Or(t.Source, ">"), ".") {
		switch token {
		case ">":
			values[">"] = strings.Join(tokens[i:], ".")
		case "*":
			wildcards++
			values[fmt.Sprint("$", wildcards)], values[fmt.Sprintf("{{wildcard(%d)}}", wildcards)] = tokens[i], tokens[i]
		}
	}
	result := strings.Split(t.Destination, ".")
	for i, token := range result {
		result[i] = cmp.Or(values[strings.ToLower(strings.ReplaceAll(token, " ", ""))], token)
	}
	return strings.Join(result, ".") == subject
}

func (r *replay) republish(ctx context.Context, e *entry, queued func()) error {
	js, record, source := r.queue.store.Client(), e.record, r.queue.store.Source()
	header := record.Header
	for key := range record.Header.All() {
		if strings.HasPrefix(key, "Nats-") {
			header.Del(key)
		}
	}
	const fields = 128 // The id, and the name of the field that holds the stream's.
	if s := r.source.stream; s == nil || record.Size()+fields+len(source) <= recordstream.SafeSize(s, record.Size()) {
		_, err := js.Publish(conn.OnQueued(ctx, queued), record.Subject, record.Data, &jetstream.PublishOptions{Header: header, ID: e.replayID(), ExpectStream: source})
		if !errors.Is(err, reprise.ErrMaxPayload) && !errors.Is(err, jetstream.ErrMsgTooLarge) {
			return err
		}
	}
	// The original is too large for our header fields to be added, so it is sent without them.
	if r.source.stream == nil {
		if name, err := js.StreamNameBySubject(ctx, record.Subject); err != nil {
			return err
		} else if name != source {
			return fmt.Errorf("%w: its subject now belongs to %q", jetstream.ErrWrongStream, name)
		}
	}
	_, err := js.Publish(conn.OnQueued(ctx, queued), record.Subject, record.Data, &jetstream.PublishOptions{Header: header})
	return err
}
