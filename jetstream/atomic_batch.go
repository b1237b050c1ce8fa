package jetstream

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

// The header fields of ADR-50.
const (
	batchIDHeader       = "Nats-Batch-Id"
	batchSequenceHeader = "Nats-Batch-Sequence"
	batchCommitHeader   = "Nats-Batch-Commit"
)

// maxStagingWindow is the most messages of a batch that are sent before their answers are read. It
// equals the server's default limit on a batch, so that a far larger batch is not sent whole before the
// refusal is seen.
const maxStagingWindow = 1000

// checkTakesBatches returns an error unless the stream can take an atomic batch. It relies on the
// config as the stream's own server reported it. A server that is too old, and would store each message
// separately, never reports AllowAtomicPublish.
func (cfg *StreamConfig) checkTakesBatches() error {
	switch {
	case !cfg.AllowAtomicPublish:
		return cfg.featureError("an atomic batch", server212, ErrAtomicPublishDisabled)
	case cfg.NoAck:
		return fmt.Errorf("%w: the stream %s has NoAck, and so cannot confirm an atomic batch", ErrInvalidConfig, cfg.Name)
	case cfg.AllowMsgCounter && cfg.storesBatchesAsSent():
		return fmt.Errorf("%w: a batch of counters on one replica needs nats-server 2.12.12, 2.14.3 or later", ErrUnsupported)
	}
	return nil
}

// storesBatchesAsSent reports whether the stream's server stores the messages of a batch without the
// changes that it makes to other messages. Such a server stores a counter's increment without the sum,
// which breaks the counter, and a schedule without its rollup header.
func (cfg *StreamConfig) storesBatchesAsSent() bool {
	var minor, patch int
	_, _ = fmt.Sscanf(cfg.Metadata["_nats.ver"], "2.%d.%d", &minor, &patch) // Any other version is a later one.
	return cfg.Replicas <= 1 && (minor == 12 && patch < 12 || minor == 14 && patch < 3)
}

// atomicBatch is one try of an atomic publish, checked and ready to be queued.
type atomicBatch struct {
	id, stream string
	// pubs are the messages. The last of them is the commit.
	pubs []wire.Pub
	// mayStorePart says that the stream keeps a part of the batch if it runs out of storage during the commit.
	mayStorePart bool
}

// newAtomicBatch builds a batch, and fails if any message cannot be sent. A maxPayload of 0 means that
// the limit is unknown.
func newAtomicBatch(id string, stream *StreamConfig, msgs []OutgoingMsg, maxPayload int64) (*atomicBatch, error) {
	b := &atomicBatch{id: id, stream: stream.Name, pubs: make([]wire.Pub, len(msgs)), mayStorePart: stream.Replicas <= 1 && len(msgs) > 1}
	earlier := batchHistory{subjects: make(map[string]bool), ids: make(map[string]bool)}
	for i, m := range msgs {
		o, p := m.options(), &b.pubs[i]
		header, err := b.header(i, stream, &o)
		*p = wire.Pub{Subject: m.Subject, Header: header.String(), Data: m.Data}
		if err = cmp.Or(wire.CheckSubject(m.Subject), err, conn.CheckSize(p.BodySize(), maxPayload), earlier.admit(m.Subject, header)); err != nil {
			return nil, b.errorAt(i, err)
		}
	}
	return b, nil
}

// header returns the header of the message at index i.
func (b *atomicBatch) header(i int, stream *StreamConfig, o *PublishOptions) (msg.Header, error) {
	if err := checkLevel(levelIn(stream.Metadata), o.features()); err != nil {
		return msg.Header{}, err
	}
	// If the subject belongs to another stream, that stream may be on an older server, which would
	// store the message at once. ExpectStream makes it refuse the message instead. A stream of counters
	// allows no expectations.
	if o.ExpectStream == "" && !stream.AllowMsgCounter {
		o.ExpectStream = stream.Name
	}
	if o.Schedule != nil && stream.storesBatchesAsSent() {
		o.Header.Set(rollupHeader, "sub")
	}
	header, err := o.header()
	if err != nil {
		return header, err
	}
	var membership msg.Header
	membership.Set(batchIDHeader, b.id)
	membership.Set(batchSequenceHeader, strconv.Itoa(i+1))
	if i == len(b.pubs)-1 {
		membership.Set(batchCommitHeader, "1")
	}
	// A header that was read back from a stream may carry the commit field of an earlier batch, which
	// would commit this batch early.
	header.Del(batchCommitHeader)
	return prepend(membership, header), nil
}

// storedSize returns how many bytes the batch takes in a stream.
func (b *atomicBatch) storedSize() (size int64) {
	for i := range b.pubs {
		size += int64(len(b.pubs[i].Subject) + b.pubs[i].BodySize() + storedOverhead)
	}
	return size
}

// windowEnd returns the end, exclusive, of the run of messages that starts at index from and may be in
// flight together. The commit is never part of a run.
func (b *atomicBatch) windowEnd(from int) int {
	to := from
	for bytes := 0; to < len(b.pubs)-1 && bytes < maxAsyncBytes && to-from < maxStagingWindow; to++ {
		bytes += b.pubs[to].BodySize()
	}
	return to
}

// abortMsg returns a message with an invalid batch sequence. It makes the stream drop the messages
// that it has staged for the batch.
func (b *atomicBatch) abortMsg() *wire.Pub {
	var h msg.Header
	h.Set(batchIDHeader, b.id)
	h.Set(batchSequenceHeader, "0")
	return &wire.Pub{Subject: b.pubs[0].Subject, Header: h.String()}
}

func (b *atomicBatch) errorAt(i int, err error) error {
	return fmt.Errorf("%w (message %d of %d in the batch)", err, i+1, len(b.pubs))
}

// batchHistory holds the subjects and IDs of the earlier messages of a batch.
type batchHistory struct{ subjects, ids map[string]bool }

// admit records a message, or refuses it if it conflicts with an earlier message of the batch. The
// server would refuse it too, but with an error that looks like a lost race or a duplicate. The caller
// might then retry for ever, or wrongly take the batch for stored.
func (h batchHistory) admit(subject string, header msg.Header) error {
	id := header.Get(msgIDHeader)
	expectedSubject := cmp.Or(header.Get(expectLastSubjectHeader), subject)
	switch {
	case h.ids[id]:
		return fmt.Errorf("%w: an earlier message has the same ID", ErrInvalidConfig)
	case len(h.subjects) > 0 && header.Get(expectLastSeqHeader) != "":
		return fmt.Errorf("%w: only the first message may have an ExpectLastSeq", ErrInvalidConfig)
	case h.subjects[expectedSubject] && header.Get(expectLastSubjectSeqHeader) != "":
		return fmt.Errorf("%w: ExpectLastSubjectSeq is for %q, to which an earlier message writes", ErrInvalidConfig, expectedSubject)
	}
	if h.subjects[subject] = true; id != "" {
		h.ids[id] = true
	}
	return nil
}

// readAnswer reads the answer to the message at index i. Only the commit has an ack:
// the stream answers the others with no data, to say that it has staged them.
func (b *atomicBatch) readAnswer(i int, data []byte) (PubAck, error) {
	isCommit := i == len(b.pubs)-1
	if !isCommit && len(data) == 0 {
		return PubAck{}, nil
	}
	var answer struct {
		PubAck
		Error *APIError `json:"error"`
		Batch string    `json:"batch"`
		Count int       `json:"count"`
	}
	switch err := json.Unmarshal(data, &answer); {
	case err != nil, answer.Error == nil && answer.Stream == "":
		return PubAck{}, fmt.Errorf("%w to the publish on %q: it is not a stream's ack", ErrInvalidReply, b.pubs[i].Subject)
	case answer.Error != nil && answer.Stream != "" && answer.Stream != b.stream:
		return PubAck{}, fmt.Errorf("%w: %q goes to %s, and the batch is for %s", ErrWrongStream, b.pubs[i].Subject, answer.Stream, b.stream)
	case answer.Error != nil:
		return PubAck{}, answer.Error
	case !isCommit || answer.Batch != b.id || answer.Count != len(b.pubs):
		return PubAck{}, fmt.Errorf("%w: %s has stored the message on its own, at sequence %d, as a server before %s does",
			ErrInvalidReply, answer.Stream, answer.Sequence, server212.version)
	}
	return answer.PubAck, nil
}
