// Package testkit has what the test packages share: a [Fixture] with a server and a client, [Await] to wait
// for a condition, a [Proxy] that records and breaks links, and a [Peer] that plays a server from a script.
package testkit

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Frame is one frame from a client.
type Frame struct {
	// Link counts the connections to a proxy or peer from 1.
	Link int
	// Op is CONNECT, PUB, HPUB, SUB, UNSUB, PING or PONG, and Args are the words after it.
	Op   string
	Args []string
	// Subject is set for PUB, HPUB and SUB; the others for PUB and HPUB.
	Subject, Reply, Header, Data string
	// Raw is the whole frame.
	Raw string
}

// IsAck reports whether the frame is a JetStream ack of any kind.
func (f Frame) IsAck() bool {
	return (f.Op == "PUB" || f.Op == "HPUB") && strings.HasPrefix(f.Subject, "$JS.ACK.")
}

// readFrame shares no code with the client's encoders, so that it can judge them.
func readFrame(r *bufio.Reader, link int) (Frame, error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return Frame{}, err
	}
	op, args, _ := strings.Cut(strings.TrimSuffix(line, "\r\n"), " ")
	f := Frame{Link: link, Op: op, Args: strings.Fields(args), Raw: line}
	switch {
	case op == "CONNECT":
		f.Args = []string{args}
	case op == "PING", op == "PONG", op == "UNSUB":
	case op == "SUB" && len(f.Args) >= 2:
		f.Subject = f.Args[0]
	case op == "PUB" && len(f.Args) >= 2:
		return readBody(r, f, f.Args[:len(f.Args)-1], "0")
	case op == "HPUB" && len(f.Args) >= 3:
		return readBody(r, f, f.Args[:len(f.Args)-2], f.Args[len(f.Args)-2])
	default:
		return Frame{}, fmt.Errorf("not a client's frame: %.80q", line)
	}
	return f, nil
}

func readBody(r io.Reader, f Frame, subjects []string, headerWord string) (Frame, error) {
	headerSize, headerErr := strconv.ParseUint(headerWord, 10, 30)
	size, err := strconv.ParseUint(f.Args[len(f.Args)-1], 10, 30)
	if headerErr != nil || err != nil || headerSize > size || len(subjects) > 2 {
		return Frame{}, fmt.Errorf("malformed line: %.80q", f.Raw)
	}
	buf := make([]byte, size+2)
	if _, err := io.ReadFull(r, buf); err != nil {
		return Frame{}, err
	}
	if string(buf[size:]) != "\r\n" {
		return Frame{}, fmt.Errorf("wrong size: %.80q", f.Raw)
	}
	bodyStart := len(f.Raw)
	f.Raw += string(buf)
	body := f.Raw[bodyStart:]
	f.Subject, f.Reply = subjects[0], strings.Join(subjects[1:], "")
	f.Header, f.Data = body[:headerSize], body[headerSize:size]
	return f, nil
}
