package envelope

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"unicode/utf8"
)

const root = "$REPRISE."

// DueConsumer is the name of the one durable consumer of a retry stream.
const DueConsumer = "due"

// Retries names the retry stream of one consumer, and its subjects.
type Retries struct{ Stream, Consumer string }

// Name returns the retry stream's name. It ends in a digest, because the stream "A_B" with the
// consumer "C" would otherwise get the same name as "A" with "B_C".
func (r Retries) Name() string {
	const most = 100
	return "REPRISE_RETRY_" + cut(r.Stream, most) + "_" + cut(r.Consumer, most) + "_" + digest(r.Stream+"."+r.Consumer)
}

// Subjects returns the filter of all the stream's subjects.
func (r Retries) Subjects() string { return r.Prefix() + ">" }

// Due returns the subject of the retries that are due, which DueConsumer reads.
func (r Retries) Due() string { return r.Prefix() + "due" }

// Schedule returns the subject of the parked retry of an original message.
func (r Retries) Schedule(o Origin) string { return r.Prefix() + "wait." + o.key() }

// IsSchedule reports whether a subject is one that Schedule returns.
func (r Retries) IsSchedule(subject string) bool {
	return strings.HasPrefix(subject, r.Prefix()+"wait.")
}

// Parts returns the filter that matches the parts of large records which were stored directly on
// the due subject.
func (r Retries) Parts() string { return r.Prefix() + "part.>" }

// WaitingParts returns the filter that matches the parts of large parked retries.
//
// They cannot share the subjects of Parts: a worker may remove anything there that is ten minutes
// old and older than every due message, and a parked retry can wait for longer.
func (r Retries) WaitingParts() string { return r.Prefix() + "body.>" }

// Set returns the subject prefix of the parts of one record.
func (r Retries) Set(o Origin, p *Parts) string {
	if p.Waits {
		return r.Prefix() + "body." + o.key() + "." + p.Set
	}
	return r.Prefix() + "part." + o.key() + "." + p.Set
}

// OwnerOf returns the subject of the parked retry that a set of parts under WaitingParts belongs
// to.
func (r Retries) OwnerOf(set string) string { return ownerOf(set, r.Prefix(), "body", "wait") }

// Markers returns the filter that matches all bookkeeping messages: crash markers, turns, claims on
// shelves, shared limits, notes, pauses, notices, answers and reports.
func (r Retries) Markers() string { return r.Prefix() + "trial.>" }

// Marker returns the subject of an original's crash markers.
func (r Retries) Marker(o Origin) string { return r.Prefix() + "trial." + o.key() }

// Turn returns the subject that stores which worker of a pinned group may run due retries.
func (r Retries) Turn() string { return r.Prefix() + "trial.turn" }

// Prefix returns the prefix that all the stream's subjects share.
func (r Retries) Prefix() string { return root + "RETRY." + r.Stream + "." + r.Consumer + "." }

// Letters names the dead-letter stream of one source stream, and its subjects.
type Letters struct{ Stream string }

// Name returns the dead-letter stream's name. A source name that is too long is cut and gets a
// digest. The result is longer than any uncut name, so the two kinds cannot collide.
func (l Letters) Name() string {
	const prefix, most = "REPRISE_DEAD_", 200
	if len(l.Stream) <= most {
		return prefix + l.Stream
	}
	return prefix + cut(l.Stream, most) + "_" + digest(l.Stream)
}

// Subjects returns the filter of all the stream's subjects.
func (l Letters) Subjects() string { return l.Prefix() + ">" }

// Letter returns the subject of the letter for an original message and the consumer that failed on
// it.
func (l Letters) Letter(o Origin) string { return l.Prefix() + "letter." + o.Consumer + "." + o.key() }

// Of returns the filter that matches a consumer's letters, or all letters if consumer is empty.
func (l Letters) Of(consumer string) string {
	if consumer == "" {
		return l.Prefix() + "letter.>"
	}
	return l.Prefix() + "letter." + consumer + ".>"
}

// Parts returns the filter of the parts of large letters.
func (l Letters) Parts() string { return l.Prefix() + "part.>" }

// Set returns the subject prefix of the parts of one letter.
func (l Letters) Set(o Origin, p *Parts) string {
	return l.Prefix() + "part." + o.Consumer + "." + o.key() + "." + p.Set
}

// OwnerOf returns the subject of the letter that a set of parts belongs to.
func (l Letters) OwnerOf(set string) string { return ownerOf(set, l.Prefix(), "part", "letter") }

// Prefix returns the prefix that all the stream's subjects share.
func (l Letters) Prefix() string { return root + "DEAD." + l.Stream + "." }

// InDomain adds the name of a JetStream domain to a subject prefix. Only the stream in that domain
// listens on the result.
func InDomain(prefix, domain string) string {
	return root + "DOMAIN." + domain + "." + strings.TrimPrefix(prefix, root)
}

func ownerOf(set, prefix, partToken, ownerToken string) string {
	return prefix + ownerToken + strings.TrimPrefix(set[:strings.LastIndexByte(set, '.')], prefix+partToken)
}

// key returns the subject tokens that identify an original message. It includes the stored time,
// because a stream that is deleted and created again repeats its sequences.
func (o Origin) key() string {
	return strconv.FormatUint(o.Sequence, 10) + "." + strconv.FormatInt(unixNano(o.Time), 10)
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:8])
}

// cut returns at most n bytes of s, without splitting a character.
func cut(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for least := max(n-utf8.UTFMax+1, 0); n > least && !utf8.RuneStart(s[n]); {
		n--
	}
	return s[:n]
}
