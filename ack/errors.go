package ack

import "errors"

var (
	// ErrAlreadyAcked reports an ack of any kind after a final one. Nothing was sent.
	ErrAlreadyAcked = errors.New("ack: the message has had its final ack")
	// ErrLeaseLost reports an ack for a delivery that was given up because its lease, the time for
	// which the server waits for an ack, may have ended. The server may have delivered the message to
	// another client since. Nothing was sent.
	ErrLeaseLost = errors.New("ack: the message's lease is lost")
)
