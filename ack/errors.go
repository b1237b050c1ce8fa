package ack

import "errors"

var (
	// ErrAlreadyAcked reports an ack of any kind after a final one. Nothing was sent.
	ErrAlreadyAcked = errors.New("ack: the message has had its final ack")
	// ErrLeaseLost reports an ack for a delivery that its holder has given up,
	// because the server may have passed the message to another. Nothing was sent.
	ErrLeaseLost = errors.New("ack: the message's lease is lost")
)
