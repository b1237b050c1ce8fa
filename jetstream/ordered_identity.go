package jetstream

import "time"

// streamIdentity is what an ordered consumer knows of its stream. It serves to notice that the stream
// was deleted and created again under the same name, so that its sequences mean other messages.
type streamIdentity struct {
	// created is zero if the server does not keep that time steady.
	created time.Time
	// The stream had stored all messages up to sequence by storedBy.
	sequence uint64
	storedBy time.Time
}

func identityOf(stream *StreamInfo) streamIdentity {
	// Older servers can change the time of creation at a restart.
	const steadyFromLevel = 5 // nats-server 2.15

	id := streamIdentity{storedBy: stream.Timestamp}
	id.note(stream.State.LastSeq, stream.State.LastTime)
	if levelIn(stream.Config.Metadata) >= steadyFromLevel {
		id.created = stream.Created
	}
	return id
}

// note records that the message with this sequence was stored at that time.
func (id *streamIdentity) note(sequence uint64, stored time.Time) {
	id.sequence = max(id.sequence, sequence)
	if stored.After(id.storedBy) {
		id.storedBy = stored
	}
}

// isReplacedBy reports whether an info is that of another stream: one that was created at
// another time, or that has started over and used a sequence for a second message.
func (id *streamIdentity) isReplacedBy(stream *StreamInfo) bool {
	if created := identityOf(stream).created; !created.IsZero() && !id.created.IsZero() && !created.Equal(id.created) {
		return true
	}
	state := &stream.State
	return state.Msgs > 0 && state.FirstSeq <= id.sequence && state.FirstTime.After(id.storedBy)
}
