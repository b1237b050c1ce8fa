package envelope

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"unicode/utf8"
)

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
func (r Retries) Subjects() string { return r.prefix() + ">" }

// Due returns the subject of the retries that are due, which DueConsumer reads.
func (r Retries) Due() string { return r.prefix() + "due" }

// Schedule returns the subject on which one original waits.
func (r Retries) Schedule(o Origin) string { return r.prefix() + "wait." + o.key() }

// Parts returns the filter of the parts of large replays. They are no retries, so a
// count of the stream leaves them out.
func (r Retries) Parts() string { return r.prefix() + "part.>" }

func (r Retries) partsOf(o Origin) string { return r.prefix() + "part." + o.key() }

func (r Retries) prefix() string { return "$REPRISE.RETRY." + r.Stream + "." + r.Consumer + "." }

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
func (l Letters) Subjects() string { return l.prefix() + ">" }

// Letter returns the subject of the one letter of an original and its consumer.
func (l Letters) Letter(o Origin) string { return l.prefix() + "letter." + o.Consumer + "." + o.key() }

// Of returns the filter of a consumer's letters, or of all letters for "".
func (l Letters) Of(consumer string) string {
	if consumer == "" {
		return l.prefix() + "letter.>"
	}
	return l.prefix() + "letter." + consumer + ".>"
}

// Parts returns the filter of the parts of large letters.
func (l Letters) Parts() string { return l.prefix() + "part.>" }

func (l Letters) partsOf(o Origin) string { return l.prefix() + "part." + o.Consumer + "." + o.key() }

func (l Letters) prefix() string { return "$REPRISE.DEAD." + l.Stream + "." }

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
