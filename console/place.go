package console

import (
	"cmp"
	"net/url"
	"strconv"

	"github.com/reprise-go/reprise/internal/wire"
)

// place identifies a consumer, or a whole stream if Consumer is empty. It also identifies a queue:
// a consumer's retries, or a stream's dead letters.
type place struct{ Stream, Consumer string }

// HasLetters reports whether the place's queue is one of dead letters.
func (p place) HasLetters() bool { return p.Consumer == "" }

// Noun names one message of the place's queue.
func (p place) Noun() string {
	if p.HasLetters() {
		return "dead letter"
	}
	return "retry"
}

// QueueTitle names the place's queue.
func (p place) QueueTitle() string {
	if p.HasLetters() {
		return "Dead letters"
	}
	return "Waiting retries"
}

func (p place) String() string {
	if p.Consumer == "" {
		return p.Stream
	}
	return p.Stream + " / " + p.Consumer
}

func (p place) compare(q place) int {
	return cmp.Or(cmp.Compare(p.Stream, q.Stream), cmp.Compare(p.Consumer, q.Consumer))
}

func (p place) check() error {
	for kind, name := range map[string]string{"stream": p.Stream, "consumer": p.Consumer} {
		if name != "" && wire.CheckName(kind, name) != nil {
			return notFound("No " + kind + " can have that name.")
		}
	}
	return nil
}

// links builds the URLs of pages. Its value is the console's prefix.
type links string

// Consumer is the page of a consumer.
func (l links) Consumer(p place) string {
	return l.stream(p) + "/consumers/" + url.PathEscape(p.Consumer)
}

// Queue is the list of a place's retries or dead letters.
func (l links) Queue(p place) string {
	if p.HasLetters() {
		return l.stream(p) + "/letters"
	}
	return l.Consumer(p) + "/retries"
}

// Letters is the list of the dead letters that belong to a place.
func (l links) Letters(p place) string {
	return l.Search(place{Stream: p.Stream}, filter{Consumer: p.Consumer})
}

// Search is a list with a filter.
func (l links) Search(p place, f filter) string { return withQuery(l.Queue(p), f.values()) }

// Key is the list of the retries of one key.
func (l links) Key(p place, key string) string { return l.Search(p, filter{Key: key}) }

// Message is the page of a retry or a dead letter.
func (l links) Message(p place, id uint64) string {
	return l.Queue(p) + "/" + strconv.FormatUint(id, 10)
}

// Confirm is the confirmation page for an action on all messages that match a filter.
func (l links) Confirm(p place, f filter, action Action) string {
	return l.confirm(selection{search: search{p, f}}, action)
}

// ConfirmOne is the confirmation page for an action on one message.
func (l links) ConfirmOne(p place, id uint64, action Action) string {
	return l.confirm(selection{search{place: p}, idsOf(id)}, action)
}

func (l links) confirm(s selection, action Action) string {
	values := s.values()
	values.Set("action", string(action))
	return withQuery(l.Queue(s.place)+"/confirm", values)
}

// Change is the page of a change.
func (l links) Change(id string) string { return string(l) + "/changes/" + id }

func (l links) stream(p place) string { return string(l) + "/streams/" + url.PathEscape(p.Stream) }

func (v *visit) links() links { return links(v.cfg.Prefix) }

func withQuery(path string, query url.Values) string {
	if len(query) == 0 {
		return path
	}
	return path + "?" + query.Encode()
}
