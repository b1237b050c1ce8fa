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

// Name returns the retry stream's name. The digest tells "A_B" and "C" from "A" and "B_C".
func (r Retries) Name() string {
	const most = 100
	return "REPRISE_RETRY_" + cut(r.Stream, most) + "_" + cut(r.Consumer, most) + "_" + digest(r.Stream+"."+r.Consumer)
}

// Subjects returns the filter of all the stream's subjects.
func (r Retries) Subjects() string { return r.Prefix() + ">" }

// Due returns the subject of the retries that are due, which DueConsumer reads.
func (r Retries) Due() string { return r.Prefix() + "due" }

// Schedule returns the subject on which one original waits.
func (r Retries) Schedule(o Origin) string { return r.Prefix() + "wait." + o.key() }

// IsSchedule reports whether a subject is one that Schedule returns.
func (r Retries) IsSchedule(subject string) bool {
	return strings.HasPrefix(subject, r.Prefix()+"wait.")
}

// Parts returns the filter of the parts of large records that were due at once.
func (r Retries) Parts() string { return r.Prefix() + "part.>" }

// WaitingParts returns the filter of the parts of large parked retries. They stand apart since
// a worker may remove whatever is under Parts, ten minutes old, and older than every due message.
func (r Retries) WaitingParts() string { return r.Prefix() + "body.>" }

// Set returns the subject under which the parts of one record are.
func (r Retries) Set(o Origin, p *Parts) string {
	if p.Waits {
		return r.Prefix() + "body." + o.key() + "." + p.Set
	}
	return r.Prefix() + "part." + o.key() + "." + p.Set
}

// OwnerOf returns the subject of the parked retry that a set under WaitingParts was written for.
func (r Retries) OwnerOf(set string) string { return ownerOf(set, r.Prefix(), "body", "wait") }

// Markers returns the filter of all that is kept about the work and is no message: crash
// markers, turns, claims, shared limits, notes, and what operators and workers tell each other.
func (r Retries) Markers() string { return r.Prefix() + "trial.>" }

// Marker returns the subject of an original's crash markers.
func (r Retries) Marker(o Origin) string { return r.Prefix() + "trial." + o.key() }

// Turn returns the subject that names the worker of a pinned group whose turn it is.
func (r Retries) Turn() string { return r.Prefix() + "trial.turn" }

// Prefix starts each of the stream's subjects.
func (r Retries) Prefix() string { return root + "RETRY." + r.Stream + "." + r.Consumer + "." }

// Letters names the dead-letter stream of one source stream, and its subjects.
type Letters struct{ Stream string }

// Name returns the dead-letter stream's name. One that had to be cut is longer than
// any that was not, so the two kinds cannot meet.
func (l Letters) Name() string {
	const prefix, most = "REPRISE_DEAD_", 200
	if len(l.Stream) <= most {
		return prefix + l.Stream
	}
	return prefix + cut(l.Stream, most) + "_" + digest(l.Stream)
}

// Subjects returns the filter of all the stream's subjects.
func (l Letters) Subjects() string { return l.Prefix() + ">" }

// Letter returns the subject of the one letter of an original and its consumer.
func (l Letters) Letter(o Origin) string { return l.Prefix() + "letter." + o.Consumer + "." + o.key() }

// Of returns the filter of a consumer's letters, or of all letters for "".
func (l Letters) Of(consumer string) string {
	if consumer == "" {
		return l.Prefix() + "letter.>"
	}
	return l.Prefix() + "letter." + consumer + ".>"
}

// Parts returns the filter of the parts of large letters.
func (l Letters) Parts() string { return l.Prefix() + "part.>" }

// Set returns the subject under which the parts of one letter are.
func (l Letters) Set(o Origin, p *Parts) string {
	return l.Prefix() + "part." + o.Consumer + "." + o.key() + "." + p.Set
}

// OwnerOf returns the subject of the letter that a set was written for.
func (l Letters) OwnerOf(set string) string { return ownerOf(set, l.Prefix(), "part", "letter") }

// Prefix starts each of the stream's subjects.
func (l Letters) Prefix() string { return root + "DEAD." + l.Stream + "." }

// InDomain returns the form of a prefix that only the stream in one JetStream domain listens on.
func InDomain(prefix, domain string) string {
	return root + "DOMAIN." + domain + "." + strings.TrimPrefix(prefix, root)
}

func ownerOf(set, prefix, partToken, ownerToken string) string {
	return prefix + ownerToken + strings.TrimPrefix(set[:strings.LastIndexByte(set, '.')], prefix+partToken)
}

// key holds the stored time because a stream that is made anew repeats its sequences.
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
