package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
)

// floor is a bare socket loop, the least that any client could cost: one goroutine, no allocation,
// no checks and no recovery. It does not decode headers or metadata. A write error is kept in w,
// and returned by the next flush.
type floor struct {
	conn net.Conn
	r    *bufio.Reader
	w    *bufio.Writer
	mu   sync.Mutex // Only publish is called from several goroutines.

	// The last frame, valid until the next.
	line, subject, reply, body []byte
	headerSize                 int
}

const (
	floorInbox  = "_INBOX.floor"
	pullSubject = "$JS.API.CONSUMER.MSG.NEXT." + streamName + "." + consumerName
)

var (
	ackBody = []byte("+ACK")
	nakBody = fmt.Appendf(nil, `-NAK {"delay":%d}`, longDelay)
	oneBody = []byte("1")
)

// dialFloor returns a connection that lasts no longer than ctx.
func dialFloor(ctx context.Context, at endpoint) (*floor, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", at.Addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if _, err := bufio.NewReader(conn).ReadString('\n'); err != nil {
		return nil, err
	}
	f := &floor{conn: conn}
	if cfg := at.tlsConfig(); cfg != nil {
		f.conn = tls.Client(conn, cfg)
	}
	f.r, f.w = bufio.NewReaderSize(f, 64<<10), bufio.NewWriterSize(f.conn, 64<<10)
	fmt.Fprintf(f.w, "CONNECT {\"verbose\":false,\"headers\":true}\r\nSUB %s 1\r\n", floorInbox)
	return f, f.flush(ctx)
}

// Read sends what is buffered before it waits for more.
func (f *floor) Read(p []byte) (int, error) {
	if err := f.w.Flush(); err != nil {
		return 0, err
	}
	return f.conn.Read(p)
}

func (f *floor) write(subject, reply string, data []byte) {
	b := append(append(f.w.AvailableBuffer(), "PUB "...), subject...)
	if reply != "" {
		b = append(append(b, ' '), reply...)
	}
	f.finish(b, data)
}

func (f *floor) respond(data []byte) {
	f.finish(append(append(f.w.AvailableBuffer(), "PUB "...), f.reply...), data)
}

func (f *floor) finish(start, data []byte) {
	_, _ = f.w.Write(append(strconv.AppendInt(append(start, ' '), int64(len(data)), 10), "\r\n"...))
	_, _ = f.w.Write(data)
	_, _ = f.w.WriteString("\r\n")
}

// next reads up to the next message or PONG.
func (f *floor) next() error {
	for {
		line, err := f.r.ReadSlice('\n')
		if err != nil {
			return err
		}
		switch string(line[:4]) {
		case "PING":
			_, _ = f.w.WriteString("PONG\r\n")
		case "PONG":
			return nil
		case "-ERR":
			return fmt.Errorf("the server says %q", line)
		case "MSG ", "HMSG":
			f.line = append(f.line[:0], line[:len(line)-2]...)
			return f.readMessage()
		}
	}
}

func (f *floor) readMessage() error {
	rest, size := cutNumber(f.line)
	f.headerSize = 0
	if rest[0] == 'H' {
		rest, f.headerSize = cutNumber(rest)
	}
	space := []byte{' '}
	_, rest, _ = bytes.Cut(rest, space)
	f.subject, rest, _ = bytes.Cut(rest, space)
	_, f.reply, _ = bytes.Cut(rest, space)
	f.body = slices.Grow(f.body[:0], size+2)[:size]
	_, err := io.ReadFull(f.r, f.body[:size+2])
	return err
}

func cutNumber(line []byte) (rest []byte, n int) {
	i := bytes.LastIndexByte(line, ' ')
	for _, digit := range line[i+1:] {
		n = n*10 + int(digit-'0')
	}
	return line[:i], n
}

func (f *floor) publish(_ context.Context, subject string, data []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.write(subject, "", data)
	return nil
}

func (f *floor) request(_ context.Context, data []byte) (int, error) {
	f.write(echoSubject, floorInbox, data)
	err := f.next()
	return len(f.body), err
}

func (f *floor) subscribe(_ context.Context, subjects []string, t *tally) (func() error, error) {
	for i, subject := range subjects {
		fmt.Fprintf(f.w, "SUB %s %d\r\n", subject, i+2)
	}
	return func() error {
		for t.missing() > 0 {
			if err := f.next(); err != nil {
				return err
			}
			t.add(len(f.body))
		}
		return nil
	}, nil
}

func (f *floor) publishAsync(_ context.Context, data []byte, n int) error {
	limit := window(asyncWindow, len(data))
	for sent, acked := 0, 0; acked < n; acked++ {
		for ; sent < n && sent-acked < limit; sent++ {
			f.write(streamSubject, floorInbox, data)
		}
		if err := f.next(); err != nil {
			return err
		}
	}
	return nil
}

func (f *floor) bind(context.Context) error { return nil }

func (f *floor) consume(_ context.Context, h handling, buffer int, t *tally) error {
	body, read := ackBody, 0
	if h == nakForLater {
		body = nakBody
	}
	if h == readAndAck {
		read = readBytes
	}
	for asked := 0; t.missing() > 0; asked-- {
		if more := min(buffer, t.missing()) - asked; asked <= buffer/2 && more > 0 {
			f.write(pullSubject, floorInbox, strconv.AppendInt(nil, int64(more), 10))
			asked += more
		}
		if err := f.next(); err != nil {
			return err
		}
		f.respond(body)
		t.add(len(f.body) - f.headerSize + read)
	}
	return nil
}

func (f *floor) fetchOne(_ context.Context, t *tally) error {
	f.write(pullSubject, floorInbox, oneBody)
	if err := f.next(); err != nil {
		return err
	}
	f.respond(ackBody)
	t.add(len(f.body))
	return nil
}

func (f *floor) flush(context.Context) error {
	_, _ = f.w.WriteString("PING\r\n")
	return f.next()
}

func (f *floor) close() { _ = f.conn.Close() }
