package service

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/reprise-go/reprise/internal/plain"
	"github.com/reprise-go/reprise/msg"
)

// The header fields that make a reply an error reply.
const (
	descriptionField = "Nats-Service-Error"
	codeField        = "Nats-Service-Error-Code"
)

// The codes that this package replies with. They have their meanings from HTTP.
const (
	codeBadRequest  = 400
	codeInternal    = 500
	codeUnavailable = 503
	codeTimeout     = 504
)

// Error is an error reply. A [Handler] returns one, wrapped or not, to show it to the
// caller, and [CheckReply] returns the one that a service has sent.
type Error struct {
	// Code is by convention an HTTP status. 0 is sent as 500. In a received error it is 0 if the
	// service's code was missing or not a number.
	Code int
	// Description is text for people to read. It travels in a header, so line breaks and other
	// control characters are escaped as in a Go string: \n.
	Description string
	// Header and Data are the rest of the reply. In a received error, Header also has
	// the fields Nats-Service-Error and Nats-Service-Error-Code.
	Header msg.Header
	Data   []byte
}

// Error returns the code and the description, on one line.
func (e *Error) Error() string { return "service: error " + e.summary() }

func (e *Error) summary() string {
	code := strconv.Itoa(e.Code)
	if e.Code == 0 {
		code = cmp.Or(e.Header.Get(codeField), code)
	}
	return plain.Line(code + ": " + e.Description)
}

// reply returns the error as a message without a subject.
func (e *Error) reply() *msg.Msg {
	m := &msg.Msg{Header: e.Header, Data: e.Data}
	// Callers in other languages take a reply with an empty description for a success.
	m.Header.Set(descriptionField, plain.Line(cmp.Or(strings.TrimSpace(e.Description), "error")))
	m.Header.Set(codeField, strconv.Itoa(cmp.Or(e.Code, codeInternal)))
	return m
}

// errorIn returns the error that a reply carries, or nil.
func errorIn(reply *msg.Msg) *Error {
	description, code := reply.Header.Get(descriptionField), reply.Header.Get(codeField)
	if description == "" && code == "" {
		return nil
	}
	e := &Error{Description: description, Header: reply.Header, Data: reply.Data}
	if number, err := strconv.Atoi(code); err == nil {
		e.Code = number
	}
	return e
}

// CheckReply takes the results of a request. If the reply is an error reply, it returns nil and an
// [*Error]. Otherwise it returns its arguments unchanged.
//
//	reply, err := service.CheckReply(nc.Request(ctx, "stock.level", []byte("bolts")))
func CheckReply(reply *msg.Msg, err error) (*msg.Msg, error) {
	if err != nil || reply == nil {
		return reply, err
	}
	if refusal := errorIn(reply); refusal != nil {
		return nil, refusal
	}
	return reply, nil
}
