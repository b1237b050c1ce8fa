package envelope

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nuid"

	"github.com/reprise-go/reprise/jetstream"
)

// Each write of a large record has a set of parts of its own, stored before the record
// and removed after it. So nobody removes parts that another record needs, and a crash
// leaves only parts without a record.
const (
	// writeLimit bounds the time from a record's first part to the record itself.
	writeLimit = 5 * time.Minute
	// OrphanAge is the age from which no record can still come for a part.
	OrphanAge = 2 * writeLimit
)

// FromLeader makes a get see the latest writes.
var FromLeader = &jetstream.GetOptions{Leader: true}

// room returns the size of the largest payload that leaves space for the header fields
// that we and the scheduler add. They name the stream, or a subject up to three times.
func room(js *jetstream.Client, subject string) int {
	const serverDefault, fields = 1 << 20, 192
	// A file store holds no message above 32 MiB. A 2.10 server confirms one, and loses it.
	const mostStored = 16 << 20
	limit := js.Conn().ServerInfo().MaxPayload
	if limit <= 0 {
		limit = serverDefault
	}
	return int(min(limit, mostStored)) - fields - 3*len(subject)
}

// destination says where a record and its parts go.
type destination struct {
	format                 Format
	stream, subject, parts string
	id                     string
}

// pieceSize is the most that is stored in one message for a get to read. Its answer is
// in base64, and must itself stay within the payload limit to cross a leaf node.
func (d *destination) pieceSize(js *jetstream.Client) int { return room(js, d.subject) / 4 * 3 }

// whole returns the record as one payload, unless it needs parts.
func (d *destination) whole(js *jetstream.Client, r *Record) (payload []byte, fits bool) {
	size := d.pieceSize(js)
	if len(r.Data) > size {
		return nil, false
	}
	payload = Encode(d.format, r)
	return payload, len(payload) <= size
}

// publish stores a payload. expected, unless nil, is the subject's last sequence.
func (d *destination) publish(ctx context.Context, js *jetstream.Client, payload []byte, expected *uint64) (jetstream.PubAck, error) {
	return js.Publish(ctx, d.subject, payload, &jetstream.PublishOptions{
		ID: d.id, ExpectStream: d.stream, ExpectLastSubjectSeq: expected,
	})
}

// publishInParts stores a new set of parts, and then the record that names it.
func (d *destination) publishInParts(ctx context.Context, s *jetstream.Stream, r *Record, expected *uint64) (set string, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A deadline would replace the client's timeout for each request.
	defer time.AfterFunc(writeLimit, cancel).Stop()

	js := s.Client()
	content, size := slices.Concat([]byte(r.Header.String()), r.Data), max(d.pieceSize(js), 1)
	p := &parts{Set: nuid.Next(), Count: (len(content) + size - 1) / size, SHA256: checksum(content)}
	payload, err := d.fitHead(js, r, p)
	if err != nil {
		return "", err
	}
	set = d.parts + "." + p.Set
	for i, part := range slices.Collect(slices.Chunk(content, size)) {
		if _, err := js.Publish(ctx, partSubject(set, i), part, &jetstream.PublishOptions{ExpectStream: d.stream}); err != nil {
			return "", errors.Join(err, removeSet(context.WithoutCancel(ctx), s, set))
		}
	}
	stored, err := d.publish(ctx, js, payload, expected)
	// After any other error the record may be stored, so its parts must stay.
	if _, refused := errors.AsType[*jetstream.APIError](err); refused || stored.Duplicate {
		return "", errors.Join(err, removeSet(context.WithoutCancel(ctx), s, set))
	}
	return set, err
}

// fitHead gives up as much of the error's text as a small payload limit demands.
func (d *destination) fitHead(js *jetstream.Client, r *Record, p *parts) ([]byte, error) {
	for text, limit := MaxErrorText, room(js, d.subject); ; text /= 2 {
		if payload := encodeHead(d.format, r, p, text); len(payload) <= limit {
			return payload, nil
		}
		if text == 0 {
			return nil, fmt.Errorf("%w: the server's max_payload has no room even for its origin", ErrTooLarge)
		}
	}
}

// loadParts fills in the Header and Data of a record that is in parts.
func loadParts(ctx context.Context, s *jetstream.Stream, prefix string, r *Record) error {
	p := r.parts
	var content []byte
	for i := range p.Count {
		part, err := s.GetLastMsg(ctx, partSubject(prefix+"."+p.Set, i), FromLeader)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return fmt.Errorf("%w: part %d of %d is missing", ErrDamaged, i+1, p.Count)
		} else if err != nil {
			return err
		}
		content = append(content, part.Data...)
	}
	if uint64(len(content)) != uint64(p.headerSize)+uint64(p.dataSize) || checksum(content) != p.SHA256 {
		return fmt.Errorf("%w: its parts do not match their checksum", ErrDamaged)
	}
	r.setContent(content, p.headerSize)
	return nil
}

func removeSet(ctx context.Context, s *jetstream.Stream, set string) error {
	_, err := s.Purge(ctx, &jetstream.PurgeOptions{Subject: set + ".*"})
	return err
}

// sweep removes each set of parts that is old enough to be an orphan and is not needed.
func sweep(ctx context.Context, s *jetstream.Stream, filter string, age time.Duration, needed func(set string, stored time.Time) (bool, error)) error {
	info, err := s.Info(ctx, &jetstream.StreamInfoOptions{Subjects: filter})
	if err != nil {
		return err
	}
	seen := make(map[string]bool)
	for subject := range info.State.Subjects {
		set := subject[:strings.LastIndexByte(subject, '.')]
		if seen[set] {
			continue
		}
		seen[set] = true
		part, err := s.GetLastMsg(ctx, subject, FromLeader)
		if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && info.Timestamp.Sub(part.Time) < age {
			continue
		} else if err != nil {
			return err
		}
		keep, err := needed(set, part.Time)
		if err == nil && !keep {
			err = removeSet(ctx, s, set)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func partSubject(set string, index int) string { return set + "." + strconv.Itoa(index) }

func checksum(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}
