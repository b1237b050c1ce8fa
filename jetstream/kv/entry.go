package kv

import (
	"time"

	"github.com/reprise-go/reprise/msg"
)

const (
	operationHeader = "KV-Operation"
	markerHeader    = "Nats-Marker-Reason"
)

// Entry is one revision of a key. It shares no memory with other entries, so a cache may keep it.
type Entry struct {
	Bucket string
	Key    string
	Value  []byte
	// Revision grows with each write to the bucket, whatever the key.
	Revision uint64
	// Created is when the server stored the revision.
	Created time.Time
	// Delta is the number of entries that follow this one. It is exact in the result of History. In
	// a watch it is the server's count at the time of delivery. From a get it is 0.
	Delta     uint64
	Operation Operation
}

// Operation says what a revision did to its key.
type Operation string

const (
	// OpPut gave the key a value.
	OpPut Operation = "PUT"
	// OpDelete removed the value and kept the history.
	OpDelete Operation = "DEL"
	// OpPurge removed the value and the history. The expiry of a key is also reported as OpPurge.
	OpPurge Operation = "PURGE"
)

// operationOf returns the operation that a header records. An unknown operation or marker counts as
// a delete, as ADR-8 requires.
func operationOf(h msg.Header) Operation {
	switch op, reason := Operation(h.Get(operationHeader)), h.Get(markerHeader); {
	case op == OpPurge, reason == "MaxAge", reason == "Purge":
		return OpPurge
	case (op == "" || op == OpPut) && reason == "":
		return OpPut
	}
	return OpDelete
}
