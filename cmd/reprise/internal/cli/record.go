package cli

import (
	"encoding/base64"
	"time"
	"unicode/utf8"

	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/msg"
)

// record is a dead letter or a retry. Its exported fields are its JSON.
type record interface {
	id() uint64
	// row returns the record's cells for a list.
	row() []string
	// describe returns the whole record as text.
	describe() string
	body() []byte
}

// origin says which message a record holds, and for whom.
type origin struct {
	Stream    string    `json:"stream"`
	Domain    string    `json:"domain,omitempty"`
	StreamSeq uint64    `json:"stream_seq"`
	Consumer  string    `json:"consumer"`
	Subject   string    `json:"subject"`
	Published time.Time `json:"published"`
}

// failures says how a record's message has failed since its last replay.
type failures struct {
	Attempts    int       `json:"attempts"`
	Replays     int       `json:"replays"`
	FirstFailed time.Time `json:"first_failed,omitzero"`
	LastFailed  time.Time `json:"last_failed,omitzero"`
	Error       string    `json:"error"`
	History     []attempt `json:"history"`
}

// attempt is one failure in a history.
type attempt struct {
	N           int          `json:"attempt"`
	Failed      time.Time    `json:"failed,omitzero"`
	HandlerTime milliseconds `json:"handler_time_ms,omitzero"`
	Error       string       `json:"error"`
	Worker      string       `json:"worker,omitempty"`
}

type milliseconds float64

func (ms milliseconds) duration() time.Duration {
	return time.Duration(ms * milliseconds(time.Millisecond))
}

func newHistory(attempts []deadletter.Attempt) []attempt {
	history := make([]attempt, len(attempts))
	for i, a := range attempts {
		took := milliseconds(a.HandlerTime) / milliseconds(time.Millisecond)
		history[i] = attempt{N: a.N, Failed: a.Failed.UTC(), HandlerTime: took, Error: a.Error, Worker: a.Worker}
	}
	return history
}

// content is the header and the body of a record's message. Data is the body as text, if it is UTF-8.
type content struct {
	Header     map[string][]string `json:"header"`
	Data       *string             `json:"data,omitempty"`
	DataBase64 string              `json:"data_base64"`

	header msg.Header // It keeps the order of the fields.
	data   []byte
}

func newContent(header msg.Header, data []byte) content {
	c := content{Header: map[string][]string{}, DataBase64: base64.StdEncoding.EncodeToString(data), header: header, data: data}
	for key, value := range header.All() {
		c.Header[key] = append(c.Header[key], value)
	}
	if utf8.Valid(data) {
		c.Data = new(string(data))
	}
	return c
}

func (c *content) body() []byte { return c.data }
